"""advise: predictions from live traffic, and what it tells the operator."""
import pytest
from harness import MB

ZIPF = {"pattern": "zipf", "keys": 60_000, "look_aside": True, "size": 1000, "pipeline": 20}


def topics(advice):
    return {finding["topic"]: finding for finding in advice["advice"]}


def test_predicts_real_runs_and_its_command_works(lab):
    servers = [lab.server(maxmemory=size * MB, maxmemory_policy="allkeys-lfu")
               for size in (4, 8, 16)]
    daemon = lab.attach(servers[1])
    assert "too little traffic" in daemon.run("advise", status=1).stderr
    loads = [lab.load(server, **ZIPF, requests=70_000, warmup=35_000, rate=15_000)
             for server in servers]
    real = [1 - load.result()["miss_ratio"] for load in loads]
    advice = daemon.json("advise", "--hit-ratio", f"{100 * real[1]}%")
    curve = {row["maxmemory"] // MB: row["hit_ratio"] for row in advice["curves"]
             if row["policy"] == "server-lfu"}
    assert advice["policy"] == "server-lfu" and list(curve) == [2, 4, 8, 16, 32]
    assert [curve[size] for size in (4, 8, 16)] == pytest.approx(real, abs=0.03)
    [needed] = [row["maxmemory"] for row in advice["needed"] if row["policy"] == "server-lfu"]
    assert needed == pytest.approx(8 * MB, rel=0.3)
    assert "No memory gives" in daemon.run("advise", "--hit-ratio", "0.999").stdout
    daemon.run("advise", "--hit-ratio", "101", status=2)

    words = topics(advice)["more-memory"]["command"].split()
    (servers[1] if words[0] == "redis-cli" else daemon).call(*words[1:])
    daemon.wait_status(lambda status: status["maxmemory"] == 16 * MB)


def test_recommends_heat_for_uneven_sizes(lab):
    server = lab.server(maxmemory="8mb", maxmemory_policy="allkeys-lru")
    daemon = lab.attach(server)
    loads = [lab.load(server, prefix=f"s{size}:", keys=keys, size=size, look_aside=True,
                      requests=12_000, rate=8000, pipeline=10)
             for size, keys in ((100, 3000), (10_000, 3000))]
    for load in loads:
        load.result()
    assert (topics(daemon.json("advise"))["policy"]["command"]
            == "keyheat config set maxmemory-policy allkeys-heat")


def test_names_short_ttls_and_keys_that_never_exist(lab):
    server = lab.server(maxmemory="64mb", maxmemory_policy="allkeys-lru")
    daemon = lab.attach(server)
    loads = [lab.load(server, keys=1000, look_aside=True, ttl=1, seconds=3.5, rate=3000),
             lab.load(server, prefix="none:", keys=100, seconds=3.5, rate=500)]
    for load in loads:
        load.result()
    found = topics(daemon.json("advise"))
    assert "TTLs are too short" in found["ttl"]["text"]
    assert "never written" in found["incurable"]["text"]
    assert "less-memory" in found and "more-memory" not in found


def test_warns_when_volatile_candidates_run_out(lab):
    server = lab.server(maxmemory_policy="volatile-lru")
    server.fill("index:", 20_000)
    server.fill("cache:", 200, ttl=600)
    server.call("CONFIG", "SET", "maxmemory", server.memory() * 11 // 10)
    daemon = lab.attach(server)
    lab.load(server, prefix="index:", keys=20_000, requests=5000, pipeline=10, rate=20_000).result()
    advice = daemon.json("advise")
    assert "200 of 20,200 keys" in topics(advice)["candidates"]["text"]
    assert advice["hit_ratio"] > 0.99, "keys from before the attach are hits"
