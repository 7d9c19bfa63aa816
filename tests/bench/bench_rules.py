"""Protection and quotas under floods, and what rules cost."""
import itertools
import statistics
import time

from harness import Lab, Report, rounds, wait_until
from harness.faults import Stampede
from harness.rules import holds, rule, wait_rule

FOREVER = 10 ** 9


def fill(lab, server, prefix, keys, **options):
    lab.load(server, writes=1, pattern="sequence", prefix=prefix, keys=keys, requests=keys,
             pipeline=500, **options).result()


def flood(lab, server, prefix, **options):
    return lab.load(server, writes=1, pattern="sequence", prefix=prefix, keys=FOREVER, **options)


def three_tenants(governed):
    limit = {"maxmemory": "32mb", "maxmemory_policy": "allkeys-lru"}
    with Lab() as lab:
        server = lab.server(**limit)
        fill(lab, server, "s:", 20000, size=100, ttl=3600)
        fill(lab, server, "a:", 100000, size=60, ttl=3600)
        if governed:
            wait_rule(lab.attach(server, protect="s:*", quota="b:* 4mb"), "protect s:*")
        reads = {"prefix": "a:", "keys": 100000, "pattern": "zipf", "zipf": 0.8, "rate": 10000,
                 "look_aside": True, "size": 80, "ttl": 3600, "pipeline": 10}
        lab.load(server, prefix="s:", keys=20000, rate=1000, seconds=600)
        early = lab.load(server, seconds=20, **reads)
        time.sleep(5)
        writer = flood(lab, server, "b:", rate=40000, pipeline=40, size=100, ttl=3600, seconds=20)
        early = early.result()
        late = lab.load(server, seconds=5, seed=2, **reads).result()
        sessions = sum(server.client.ttl(key) > 0 for key in server.keys("s:*"))
        refused = sum(run["refused"] for run in (writer.result(), early, late))
        return sessions, 100 * (1 - late["miss_ratio"]), refused


def neighbours(report):
    """One tenant writes 40,000 new keys/s into 32 MB for 20 s, beside sessions and a neighbour."""
    ours, peer = three_tenants(True), three_tenants(False)
    report.figure("sessions kept, with their TTLs", ours[0], peer=peer[0], at_least=20000)
    report.figure("the neighbour's hit ratio", ours[1], "%", peer=peer[1], at_least=99)
    report.figure("writes refused", ours[2], peer=peer[2], at_most=0)


def full_speed(report):
    """Unpipelined 1 kB writes at full speed on 128 MB, with 20,000 protected keys."""
    for clients in 1, 50:
        runs = []
        for governed in True, False:
            with Lab() as lab:
                server = lab.server(maxmemory="128mb", maxmemory_policy="allkeys-lru")
                fill(lab, server, "s:", 20000, ttl=3600)
                if governed:
                    lab.attach(server, protect="s:*")
                run = flood(lab, server, "f:", clients=clients, size=1024, requests=200000).result()
                runs.append((20000 - len(server.keys("s:*")), run["refused"], run["per_s"]))
        ours, peer = runs
        report.figure(f"{clients} clients: protected keys lost", ours[0], peer=peer[0], at_most=0)
        report.figure(f"{clients} clients: writes refused", ours[1], peer=peer[1], at_most=0)
        report.figure(f"{clients} clients: writes", ours[2], "/s", peer=peer[2])


def restarts(report):
    """A full server, whose own policy evicts, restarts 20 times into 8 flooding clients."""
    for megabytes in 4, 16, 128:
        with Lab() as lab:
            server = lab.server(maxmemory=f"{megabytes}mb", maxmemory_policy="allkeys-lru")
            fill(lab, server, "s:", megabytes * 400, size=1000)
            keyheat = lab.attach(server, protect="s:*")
            fill(lab, server, "k:", megabytes * 1000, size=1000, rate=20000)
            server.call("SAVE")
            lost = []
            for _ in range(20):
                server.kill()
                stampede = Stampede(server, clients=8, writes=2000)
                server.restart()
                stampede.wait()
                lost.append(megabytes * 400 - len(server.keys("s:*")))
                keyheat.wait_state("governing")
            report.figure(f"{megabytes} MB: restarts that lost a protected key",
                          sum(map(bool, lost)), at_most=0)


FLOODS = {
    "40,000/s": {"rate": 40000, "pipeline": 40},
    "50 clients": {"clients": 50},
    "150,000/s": {"rate": 150000, "pipeline": 50, "clients": 4},
    "50 clients, pipeline 16": {"clients": 50, "pipeline": 16},
}


def sparse_tenant(report):
    """Floods into a quota that holds 1% of 5 million keys."""
    others = 4950000
    with Lab() as lab:
        server = lab.server(enable_debug_command="yes")
        server.call("DEBUG", "POPULATE", others, "o", 8)
        # The keys are all of one size, so DBSIZE tells what the tenant holds without a scan.
        keys = {"size": 100, "name_bytes": 20}
        fill(lab, server, "t:0:", 50000, **keys)
        quota = holds(server, "t:*")
        began = time.monotonic()
        keyheat = lab.attach(server, quota=f"t:* {quota}", maxmemory_policy="allkeys-lru")
        wait_rule(keyheat, "quota t:*", timeout=120)
        report.figure("time to count the tenant", time.monotonic() - began, " s")
        prefixes = (f"t:{number}:" for number in itertools.count(1))
        for name, options in FLOODS.items():
            fills, rates, settling = [], [], []
            for _ in range(rounds(5)):
                writer = flood(lab, server, next(prefixes), seconds=2, **keys, **options)
                while writer.running():
                    fills.append(100 * (server.client.dbsize() - others) / 50000)
                    time.sleep(0.01)
                rates.append(writer.result()["per_s"])
                began = time.monotonic()
                wait_until(lambda: server.client.dbsize() - others < 55000, "the tenant to settle")
                settling.append(time.monotonic() - began)
            report.figure(f"{name}: most held, of the quota", max(fills), "%", at_most=110)
            report.figure(f"{name}: least held", min(fills), "%", at_least=90)
            within = 100 * sum(90 <= held <= 110 for held in fills) / len(fills)
            report.note(f"median {statistics.median(fills):.1f}%, {within:.1f}% of readings within "
                        f"10%, at {statistics.median(rates):,.0f} writes/s")
            report.note(f"within 10% again at most {max(settling):.1f} s after a flood")
        truth = holds(server, "t:*")
        reported = rule(keyheat.status(), "quota t:*")["bytes"]
        report.figure("error of the reported bytes", 100 * abs(reported / truth - 1), "%",
                      at_most=5)
        report.figure("keys of others lost",
                      others - server.client.dbsize() + len(server.keys("t:*")), at_most=0)


def eviction_seconds(lab, server, settings):
    """On the clock, and of CPU."""
    server.call("FLUSHALL")
    fill(lab, server, "tenant:5000:", 300000, size=50)
    keyheat = lab.attach(server, maxmemory_policy="allkeys-lru", **settings)
    limit = server.memory() // 2
    time.sleep(1)
    began, cpu = time.monotonic(), server.cpu() + keyheat.cpu()
    keyheat.set(maxmemory=limit)
    wait_until(lambda: server.memory() <= limit, "the limit to be reached", interval=0.005)
    seconds = time.monotonic() - began, server.cpu() + keyheat.cpu() - cpu
    keyheat.detach()
    return seconds


def many_rules(report):
    """Time to halve 300,000 keys with 1,000 rules, against the time with none."""
    shapes = ["tenant:%d:*", "*.%d.png", "app:*:t%d:*"]
    globs = [shapes[number % 3] % number for number in range(1000)]
    setups = {"none": {}, "protect": {"protect": " ".join(globs)},
              "quota": {"quota": " ".join(f"{glob} 1mb" for glob in globs)}}
    with Lab() as lab:
        server = lab.server()
        orders = itertools.cycle(itertools.permutations(setups))
        runs = [{name: eviction_seconds(lab, server, setups[name]) for name in next(orders)}
                for _ in range(rounds(18))]
    report.note(f"with no rules: {statistics.median(run['none'][0] for run in runs):.2f} s")
    for name in "protect", "quota":
        ratio, cpu = (statistics.median(run[name][i] / run["none"][i] for run in runs)
                      for i in (0, 1))
        report.figure(f"time with 1,000 {name} rules over none", ratio, "x", at_most=1.1)
        report.figure("CPU of the server and keyheat, likewise", cpu, "x")


Report.main(neighbours, full_speed, restarts, sparse_tenant, many_rules)
