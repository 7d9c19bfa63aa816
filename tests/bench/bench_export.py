"""How long `keyheat heatmap` takes, in how much memory, and what the server's clients notice."""
import re
import statistics
import subprocess
import time
from collections import namedtuple
from pathlib import Path

from harness import MB, Lab, Report
from harness.browser import chromium
from harness.daemon import KEYHEAT

MILLION = 1_000_000
Run = namedtuple("Run", "seconds peak_mb")


def fill(lab, server, keys, **options):
    lab.load(server, writes=1, pattern="sequence", keys=keys, requests=keys, pipeline=500,
             **{"size": 32, "prefix": "user:session:", **options}).result()


def attach(lab, server, **settings):
    kh = lab.attach(server, **settings)
    keys = server.client.dbsize()
    kh.wait_status(lambda status: status["tracked_keys"] > 0.97 * keys, "the census", 300)
    return kh


def timed(*argv):
    """The peak is read while it runs, since rusage would count the Python that forked it."""
    start, peak_kb = time.monotonic(), 0
    with subprocess.Popen(list(map(str, argv)), stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak_kb = int(found[1]) if found else peak_kb
            time.sleep(0.01)
        assert process.returncode == 0, process.stderr.read()
    return Run(time.monotonic() - start, peak_kb / 1024)


def export(kh, name):
    return timed(KEYHEAT, "heatmap", "--control", kh.control, "-o", kh.lab.dir / name)


def median_run(runs):
    return Run(*map(statistics.median, zip(*runs)))


def rows(report):
    """A million keys to each format, beside redis-cli --memkeys."""
    with Lab() as lab:
        server = lab.server()
        fill(lab, server, MILLION)
        peer = timed("redis-cli", "-p", server.port, "--memkeys")  # unprobed, to be fair to it
        kh = attach(lab, server)
        csv = median_run(export(kh, "heat.csv") for _ in range(3))
        report.figure("CSV", csv.seconds, " s", peer=peer.seconds, at_most=4)
        report.figure("times as fast as --memkeys", peer.seconds / csv.seconds, at_least=3)
        for name in "heat.csv.gz", "heat.jsonl":
            report.figure(name, export(kh, name).seconds, " s")


def busy(report):
    """A million keys to CSV, while a client writes 2,000 new keys a second at the limit."""
    for title, ttl in ("no TTLs", 0), ("every key has a TTL", 3600):
        report.note(title)
        busy_export(report, ttl)


def busy_export(report, ttl):
    with Lab() as lab:
        server = lab.server()
        fill(lab, server, MILLION, ttl=ttl)
        kh = attach(lab, server, maxmemory=server.memory(), maxmemory_policy="allkeys-lru")
        kh.wait_state("governing")

        def client(prefix, **options):
            return lab.load(server, clients=1, pipeline=1, rate=2000, writes=1, prefix=prefix,
                            pattern="sequence", keys=MILLION, **options)

        alone = client("before:", seconds=2, warmup=1).result()
        evicted = kh.status()["evicted_keys"]
        load = client("during:", seconds=120)
        run = export(kh, "heat.csv")
        during = load.finish()
        report.figure("CSV", run.seconds, " s", at_most=4)
        report.figure("client's p99 (peer: with no export)", during["p99_us"] / 1000, " ms",
                      peer=alone["p99_us"] / 1000, at_most=2)
        report.figure("keys evicted meanwhile (peer: by the server)",
                      kh.status()["evicted_keys"] - evicted, peer=server.evicted(), at_least=1)
        report.figure("writes refused", during["refused"], at_most=0)


def page(report):
    """The page and the picture for a million keys under 40 prefixes."""
    with Lab() as lab:
        server = lab.server()
        for i in range(40):
            fill(lab, server, MILLION // 40, prefix=f"{'abcdefgh'[i % 8]}pp:{'tuwxy'[i % 5]}:",
                 size=10 + 5 * i, name_bytes=60)
        kh = attach(lab, server)
        lab.load(server, pattern="zipf", prefix="app:t:", name_bytes=60, keys=25000,
                 requests=300_000, pipeline=16).result()
        run = export(kh, "heat.html")
        path = lab.dir / "heat.html"
        report.figure("page written in", run.seconds, " s", at_most=10)
        report.figure("page size", path.stat().st_size / MB, " MB", at_most=10)
        report.figure("memory of the command", run.peak_mb, " MB")
        report.figure("picture written in", export(kh, "heat.png").seconds, " s")
        with chromium(lab.dir) as browser:
            browser.get("data:,")
            start = time.monotonic()
            browser.get(path.as_uri())
            browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
            report.figure("page opens in", time.monotonic() - start, " s", at_most=2)
            assert browser.find_elements("css selector", "#map .box")


def scale(report):
    """Ten million keys to CSV, in turns with one million."""
    with Lab() as lab:
        pairs = []
        for keys in MILLION, 10 * MILLION:
            server = lab.server()
            fill(lab, server, keys, size=8)
            pairs.append((server, attach(lab, server)))
        runs, cpu = ([], []), ([], [])
        for _ in range(3):
            for i, (server, kh) in enumerate(pairs):
                before = server.cpu()
                runs[i].append(export(kh, f"{i}.csv"))
                cpu[i].append(server.cpu() - before)
    one, ten = map(median_run, runs)
    report.figure("ten million", ten.seconds, " s", peer=one.seconds)
    report.figure("times as long (peer: the server's CPU time)", ten.seconds / one.seconds,
                  peer=statistics.median(cpu[1]) / statistics.median(cpu[0]), at_most=12)
    report.figure("memory of the command", ten.peak_mb, " MB", peer=one.peak_mb,
                  at_most=1.1 * one.peak_mb)


Report.main(rows, busy, page, scale)
