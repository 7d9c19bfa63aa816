"""The heat policies on a real server. The backstop is off, so every eviction is keyheat's."""
import pytest
from harness import wait_until


def squeeze(server, daemon, policy, freed, **settings):
    limit = server.memory() - freed
    daemon.set(maxmemory=limit, maxmemory_policy=policy, **settings)
    wait_until(lambda: server.memory() <= limit, "memory to fall")
    assert server.evicted() == 0


def touch(server, *groups):
    """Reads the groups' keys in turn, so that they are equally hot."""
    server.pipe(("GET", f"{prefix}{key}") for key in range(500) for prefix in groups)


@pytest.mark.parametrize("probe", ["function", "batch"])
def test_large_values_go_before_equally_hot_small_ones(lab, server, probe):
    daemon = lab.attach(server, backstop="no", probe=probe)
    server.fill("small:", 500, size=200)
    server.fill("large:", 500, size=20_000)
    touch(server, "small:", "large:")
    squeeze(server, daemon, "allkeys-heat", 5_000_000)
    assert len(server.keys("small:*")) == 500 and len(server.keys("large:*")) < 300


def test_cost_weights_misses(lab, server):
    daemon = lab.attach(server, backstop="no")
    server.fill("dear:", 500, size=10_000)
    server.fill("cheap:", 500, size=5000)
    touch(server, "dear:", "cheap:")
    squeeze(server, daemon, "allkeys-heat", 1_000_000, cost="dear:* 1000")
    assert len(server.keys("dear:*")) == 500 and len(server.keys("cheap:*")) < 350


def test_volatile_heat_spares_keys_without_a_ttl(lab, server):
    daemon = lab.attach(server, backstop="no")
    server.fill("kept:", 500, size=10_000)
    server.fill("cache:", 500, size=5000, ttl=3600)
    touch(server, "cache:")
    squeeze(server, daemon, "volatile-heat", 1_000_000)
    assert len(server.keys("kept:*")) == 500 and len(server.keys("cache:*")) < 350


@pytest.mark.parametrize("probe", ["function", "batch"])
def test_learns_that_a_prefix_is_never_read(lab, server, probe):
    """LRU would keep the newest logs. The reads are too rare for the prior to save their keys."""
    daemon = lab.attach(server, backstop="no", probe=probe, maxmemory_policy="allkeys-heat",
                        maxmemory=server.memory() + 6_000_000)
    flood = lab.load(server, prefix="log:", writes=1, pattern="sequence", size=1000, rate=8000,
                     pipeline=20)
    reads = lab.load(server, keys=3000, look_aside=True, size=1000, rate=3000, pipeline=10,
                     requests=12_000, warmup=9000).result()
    flood.finish()
    assert daemon.status()["evicted_keys"] > 10_000 and server.evicted() == 0
    assert reads["miss_ratio"] < 0.15
