"""Which server is meant, what is said when there is none, and `keyheat doctor`."""
import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from harness import KEYHEAT, free_port, stays, wait_until
from harness.proofs import prove_observes, refusal, wait_attached
from harness.sandbox import AS_NOBODY, UNSHARE, Pod, child_of, copy_server, shell, with_options

NO_BTF = ["unshare", "--mount", *shell('mount -t tmpfs none /sys/kernel/btf; exec "$0" "$@"')]


def doctor(lab, *args, status=0, **options):
    """{check: [(result, detail)...]}"""
    report = json.loads(lab.run("doctor", "--json", *args, status=status, **options).stdout)
    assert report["ok"] == (status == 0)
    checks = {}
    for check in report["checks"]:
        checks.setdefault(check["check"], []).append((check["result"], check["detail"]))
    return checks


@pytest.mark.matrix
def test_pid_port_and_socket_name_one_server_and_doctor_changes_nothing(lab):
    server = lab.server(unix=True)
    server.fill("k:", 10)

    def state():
        info = server.info()
        return (server.client.config_get(), server.keys(), info["rdb_changes_since_last_save"],
                info["number_of_cached_scripts"])

    before = state()
    for target in ["--pid", server.pid], server.target, ["--socket", server.socket]:
        checks = doctor(lab, *target)
        assert checks["server"] == [("ok", f"pid {server.pid}, port {server.port}")]
        assert {result for found in checks.values() for result, _ in found} == {"ok"}
    assert lab.run("doctor", *server.target).stdout.endswith("can attach to this server.\n")
    assert state() == before


def test_no_such_pid_port_or_socket(lab):
    assert "no process has pid 4194305" in refusal(lab, "--pid", 4194305)
    assert "nothing listens on port" in refusal(lab, "--port", free_port())
    assert "check the path" in refusal(lab, "--socket", lab.dir / "none.sock")
    assert doctor(lab, "--pid", 4194305, status=1)["server"][0][0] == "failed"


def test_another_program_is_refused_and_never_sent_the_password(lab):
    path = str(lab.dir / "other.sock")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path)
        unix.listen()
        for target in ["--pid", os.getpid()], ["--port", tcp.getsockname()[1]], ["--socket", path]:
            assert "is not a Redis or Valkey server" in refusal(
                lab, *target, env={"REDISCLI_AUTH": "secret"})
        tcp.setblocking(False)
        with pytest.raises(BlockingIOError):
            tcp.accept()
        with unix.accept()[0] as visitor:
            assert visitor.recv(100) == b""


def test_a_servers_name_alone_makes_no_server(lab):
    impostor = lab.spawn(shutil.copy(sys.executable, lab.dir / "redis-server"), "-uc",
                         "import time; print('up'); time.sleep(60)")
    impostor.wait_log("up")
    assert "is not a Redis or Valkey server" in refusal(lab, "--pid", impostor.pid)


def test_no_root_and_no_btf(lab, server):
    lab.dir.chmod(0o777)
    copy = shutil.copy(KEYHEAT, lab.dir)  # the checkout may lie where others cannot go
    for wrapper, cause in ([*AS_NOBODY, *shell(f'exec {copy} "$@"')], "root"), (NO_BTF, "BTF"):
        assert cause in refusal(lab, *server.target, "--maxmemory", "1mb", wrapper=wrapper)
        [(result, detail)] = doctor(lab, *server.target, status=1, wrapper=wrapper)["system"]
        assert result == "failed" and cause in detail
    assert server.config("maxmemory") == "0"


def test_a_second_daemon_is_refused_however_it_names_the_server(lab):
    server = lab.server(unix=True)
    first = lab.attach(server)
    for target in ["--pid", server.pid], server.target, ["--socket", server.socket]:
        assert "already" in refusal(lab, *target, "--maxmemory", "1mb")
    assert server.config("maxmemory") == "0"
    prove_observes(server, first)


def test_children_threads_and_the_cluster_bus_are_not_servers(lab):
    server = lab.server(rdb_key_save_delay=10_000_000, cluster_enabled=True)
    assert f"use --port {server.port}" in refusal(lab, "--port", server.port + 10000)
    thread = max(set(map(int, os.listdir(f"/proc/{server.pid}/task"))) - {server.pid})
    assert "thread" in refusal(lab, "--pid", thread)

    server.call("CONFIG", "SET", "cluster-require-full-coverage", "no")
    server.call("CLUSTER", "ADDSLOTS", server.call("CLUSTER", "KEYSLOT", "k0"))
    wait_until(lambda: not server.fill("k", 1), "the slot to be served")
    server.call("BGSAVE")
    assert f"use --pid {server.pid}" in refusal(lab, "--pid", child_of(server))
    server.call("FLUSHALL")  # which ends the child


def test_with_no_target_the_only_server_is_taken_or_all_are_listed(lab):
    pod = Pod(lab)
    assert "no Redis or Valkey server is running" in refusal(lab, wrapper=pod.inside)
    assert "No server was checked" in lab.run("doctor", wrapper=pod.inside).stdout

    server = pod.server("--port 6379 --rdb-key-save-delay 10000000", hidden=True)
    server.fill("k:", 10)
    server.call("BGSAVE")
    (lab.dir / "sentinel.conf").touch()
    lab.spawn(*pod.inside, server.binary, lab.dir / "sentinel.conf",
              "--sentinel").wait_log("Sentinel ID")
    [(_, found)] = doctor(lab, wrapper=pod.inside)["server"]
    assert found == f"pid {server.info()['process_id']}, port 6379"
    assert "Sentinel" in refusal(lab, "--port", 26379, wrapper=pod.inside)

    pod.server("--port 6380", hidden=True)
    listing = refusal(lab, wrapper=pod.inside)
    assert "2 servers" in listing and "(port 6379)" in listing and "(port 6380)" in listing


def test_a_renamed_server_without_a_title_is_found_and_followed(lab):
    server = lab.server(build=copy_server(lab.dir / "cache"), set_proc_title=False)
    daemon = lab.attach(server)
    server.restart()
    wait_attached(daemon, server.pid)


def test_servers_that_share_a_port_are_never_taken_for_each_other(lab):
    port = free_port()
    ordinary = lab.server(port=port)
    elsewhere = lab.server(port=0, wrapper=with_options(f"--port {port} --bind 127.0.0.2"))
    assert "2 servers" in refusal(lab, "--port", port)
    contained = Pod(lab).server(f"--port {port}")
    servers = [ordinary, elsewhere, contained]
    daemons = [lab.attach(server, target=["--pid", server.pid]) for server in servers]

    for gone, daemon in zip(servers, daemons):
        gone.kill()
        daemon.wait_state("disconnected")
    stranger = Pod(lab).server(f"--port {port}")
    assert f"use --pid for pid {stranger.pid}" in refusal(lab, "--port", port)
    stays(lambda: all(daemon.status()["state"] == "disconnected" for daemon in daemons))
    for server in servers:
        server.start()
    for server, daemon in zip(servers, daemons):
        wait_attached(daemon, server.pid)


def test_a_container_is_followed_into_its_new_namespaces_by_its_id(lab):
    """A file stands in for /proc/PID/cgroup, in the daemon's own view only."""
    cgroup = lab.dir / "cgroup"
    cgroup.write_text(f"0::/system.slice/docker-{'5e' * 32}.scope\n")
    server = lab.server(port=0, wrapper=[
        *UNSHARE, *shell('ip link set lo up; exec "$0" "$@" --port 6379')])
    pid = child_of(server)
    daemon = lab.attach(server, target=["--pid", pid], wrapper=[
        "unshare", "--mount", *shell(f'mount --bind {cgroup} /proc/{pid}/cgroup; exec "$0" "$@"')])
    server.kill()
    daemon.wait_state("disconnected")
    pid = child_of(server.start())
    stays(lambda: daemon.status()["state"] == "disconnected", seconds=0.3)
    subprocess.run(["nsenter", "--target", str(daemon.pid), "--mount",
                    "mount", "--bind", cgroup, f"/proc/{pid}/cgroup"], check=True)
    wait_attached(daemon, pid)


def test_a_server_that_moves_is_followed_and_its_old_port_left_alone(lab, server):
    daemon = lab.attach(server, target=["--pid", server.pid], maxmemory="64mb")
    old, new = server.port, free_port()
    server.call("CONFIG", "SET", "port", new)
    stranger = lab.server(port=old)
    commands = stranger.info()["total_commands_processed"]
    server.call("CLIENT", "KILL", "TYPE", "normal")
    daemon.wait_status(lambda status: status["server_port"] == new)
    daemon.wait_state("governing")
    assert stranger.info()["total_commands_processed"] == commands + 1
