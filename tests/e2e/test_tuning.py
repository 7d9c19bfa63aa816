"""Settings of the server's that keyheat follows without keeping them in step."""
from harness import wait_until


def test_a_change_to_the_servers_lfu_settings_is_followed_and_logged(lab):
    server = lab.server(lfu_log_factor=3)
    daemon = lab.attach(server, maxmemory_policy="allkeys-lfu", lfu_decay_time=0)
    daemon.status()
    assert daemon.client.config_get("lfu-log-factor") == {"lfu-log-factor": "10"}
    server.client.config_set("lfu-log-factor", 0)
    wait_until(lambda: "lfu-log-factor to 0; keyheat follows" in daemon.log(), "the change")
    server.fill("k", 1)
    server.read("k", 1, times=100)
    assert daemon.freq("k0") == 105
