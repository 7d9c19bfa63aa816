"""Short proofs that a daemon sees, and governs, its server: for tests of unusual set-ups."""
from .process import wait_until
from .server import MB


def wait_attached(daemon, pid, state="observing"):
    return daemon.wait_status(
        lambda status: (status["state"], status["server_pid"]) == (state, pid), f"{state} {pid}")


def wait_cluster(state, *nodes):
    wait_until(lambda: all(b"cluster_state:" + state in node.call("CLUSTER", "INFO")
                           for node in nodes), f"the cluster's state to be {state}", 60)


def prove_observes(server, daemon, count=1000):
    """That many GETs count as that many accesses."""
    before = daemon.status()["observed_accesses"]
    server.read("absent:", count)
    seen = daemon.wait_status(lambda status: status["observed_accesses"] >= before + count)
    assert seen["observed_accesses"] == before + count


def prove_governs(server, daemon, policy="allkeys-lru", db=0):
    """Under a limit that takes a third of the keys, keyheat evicts, and spares the hot ones."""
    before = daemon.status()["evicted_keys"]
    server.fill("hot:", 100, size=1000, ttl=3600, db=db)
    server.fill("cold:", 6000, size=1000, ttl=3600, db=db)
    server.read("hot:", 100, db=db, times=20)
    limit = server.memory() - 2 * MB
    daemon.set(maxmemory=limit, maxmemory_policy=policy, maxmemory_samples=10)
    wait_until(lambda: server.memory() <= limit, "the limit to hold")
    daemon.wait_status(lambda status: status["evicted_keys"] > before + 1000)
    assert server.evicted() == 0
    assert len(server.keys("hot:*", db)) == 100


def refusal(lab, *args, **options):
    """The one line with which `keyheat attach` gives up. It must leave no socket behind."""
    control = lab.dir / "refused.sock"
    done = lab.run("attach", "--control", control, *args, status=1, timeout=30, **options)
    assert done.stdout == "" and len(done.stderr.splitlines()) == 1, done.stderr
    assert not control.exists()
    return done.stderr
