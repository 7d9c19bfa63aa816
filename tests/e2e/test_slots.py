"""Rules and views on Cluster nodes whose slots move, or are not served."""
import pytest
import redis

from harness import MB, stays, wait_until
from harness.proofs import wait_cluster
from harness.rules import wait_rule

pytestmark = pytest.mark.matrix

LRU = {"maxmemory_policy": "allkeys-lru"}
SLOT_OF_X = 16287


@pytest.fixture
def nodes(lab):
    """Two primaries. The first has all slots but the last."""
    first, second = (lab.server(cluster_enabled=True, cluster_node_timeout=60000,
                                repl_diskless_sync_delay=0) for _ in range(2))
    for epoch, (node, slots) in enumerate([(first, range(16383)), (second, [16383])]):
        node.call("CLUSTER", "SET-CONFIG-EPOCH", epoch + 1)
        node.call("CLUSTER", "ADDSLOTS", *slots)
    first.call("CLUSTER", "MEET", "127.0.0.1", second.port)
    wait_cluster(b"ok", first, second)
    return first, second


def set_slot(node, action, other):
    node.call("CLUSTER", "SETSLOT", SLOT_OF_X, action, other.call("CLUSTER", "MYID"))


@pytest.mark.parametrize("held", [False, True])
def test_a_tenant_that_lost_a_slot_is_not_charged_for_it(lab, nodes, held):
    source, target = nodes
    daemon = lab.attach(source, quota="t:* 4mb", probe="function", **LRU)
    source.fill("t:{y}", 2000, size=1000)
    source.fill("t:{x}", 2200 if held else 1700, size=1000)
    daemon.wait_status(lambda status: status.get("rule_0_keys") == source.client.dbsize()
                       and status["rule_0_bytes"] <= 4 * MB, "the tenant to be counted and fit")
    if source.version >= (8, 4) and not source.info().get("valkey_version"):
        target.call("CLUSTER", "MIGRATION", "IMPORT", SLOT_OF_X, SLOT_OF_X)
    else:
        set_slot(target, "NODE", target)
    wait_until(lambda: not source.keys("t:{x}*"), "the slot to go")
    evicted = daemon.status()["evicted_keys"]
    source.fill("t:{y}new:", 1000, size=1000)
    stays(lambda: daemon.status()["evicted_keys"] == evicted, "no more evictions")
    wait_rule(daemon, "quota t:*", keys=source.client.dbsize())


def test_keys_that_come_before_their_slot_are_counted_once_it_follows(lab, nodes):
    source, target = nodes
    daemon = lab.attach(target, quota="t:* 1mb", protect="s:*", **LRU)
    source.fill("t:{x}", 2000, size=1000)
    source.fill("s:{x}", 50)
    set_slot(target, "IMPORTING", source)
    set_slot(source, "MIGRATING", target)
    source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 20000, "KEYS", *source.keys())
    assert "MOVED" in daemon.run("explain", "s:{x}0", status=1).stderr
    with pytest.raises(redis.ResponseError, match="MOVED"):
        daemon.idletime("s:{x}0")
    stays(lambda: target.client.dbsize() == 2050, "the keys, while the slot is not the node's", 1.5)
    for node in target, source:
        set_slot(node, "NODE", target)
    wait_until(lambda: len(target.keys("t:*")) < 1000, "the quota to hold")
    wait_rule(daemon, "protect s:*", keys=50)


def test_keys_are_not_called_gone_while_the_cluster_is_down(lab):
    node = lab.server(cluster_enabled=True)
    node.call("CLUSTER", "ADDSLOTS", *range(16384))
    wait_cluster(b"ok", node)
    daemon = lab.attach(node, **LRU)
    node.fill("t:{x}", 1500, size=1000)
    node.fill("s:{x}", 50)
    node.call("CLUSTER", "DELSLOTS", 0)
    wait_cluster(b"fail", node)
    daemon.set(quota="t:* 1mb", protect="s:*")
    for command in ["explain", "s:{x}0"], ["top", "--by", "size"], ["heatmap", "-o", "keys.csv"]:
        assert "cluster is down" in daemon.run(*command, status=1).stderr
    assert not (lab.dir / "keys.csv").exists()
    daemon.set(maxmemory=node.memory() - MB // 4)
    daemon.wait_status(lambda status: "cluster is down" in status["state_reason"], "the reason")
    node.call("CLUSTER", "ADDSLOTS", 0)
    wait_rule(daemon, "protect s:*", keys=50)
    wait_until(lambda: len(node.keys("t:*")) < 1000, "the quota to hold")
