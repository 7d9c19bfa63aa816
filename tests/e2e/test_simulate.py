"""simulate: its arithmetic, and traces as people have them."""
import collections
import gzip
import json
import random
from pathlib import Path

import pytest

RECORDING = Path(__file__).parents[1] / "fuzz/corpus/trace/version1.trace"
RANDOM = random.Random(5)
ROWS = [(f"k{key}", 100 + key % 7 * 300)
        for key in (int(400 ** RANDOM.random()) for _ in range(3000))]


def simulate(lab, content, maxmemory="30kb", policy="allkeys-lru", *more):
    (lab.dir / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
    return json.loads(lab.run("simulate", "trace", "--json", "--maxmemory", maxmemory,
                              "--maxmemory-policy", policy, *more).stdout)


def table(row="{},{}\n", header=""):
    return header + "".join(row.format(*fields) for fields in ROWS)


def monitor(*commands):
    """Each command is its second and its words."""
    return "OK\n" + "".join(
        f"{1700000000 + second:.6f} [0 127.0.0.1:5000] " + " ".join(map(json.dumps, words)) + "\n"
        for second, *words in commands)


def test_lru_agrees_with_a_reference(lab):
    cache, misses, missed_bytes = collections.OrderedDict(), 0, 0
    for key, size in ROWS:
        if key not in cache:
            misses, missed_bytes, cache[key] = misses + 1, missed_bytes + size, size + 64
        cache.move_to_end(key)
        while sum(cache.values()) > 30 * 1024:
            cache.popitem(last=False)
    assert simulate(lab, table()) == [{
        "policy": "allkeys-lru", "maxmemory": 30 * 1024, "requests": len(ROWS), "misses": misses,
        "miss_ratio": pytest.approx(misses / len(ROWS)),
        "byte_miss_ratio": pytest.approx(missed_bytes / sum(size for _, size in ROWS))}]


def test_heat_is_charged_for_its_own_bytes(lab):
    rows = simulate(lab, "a,100\n" * 3, "163,164,195,196", "allkeys-lru,allkeys-heat")
    assert [row["misses"] for row in rows] == [3, 1, 1, 1, 3, 3, 3, 1]


FORMS = {
    "crlf and bom": "\ufeff" + table("{},{}\r\n", "Key,Size\r\n"),
    "cr": table("{},{}\r"),
    "tabs": table("{}\t{}\n"),
    "semicolons": table('"{},x";{}\n', "sep=;\n"),
    "spaces": table("  {}   {}\n"),
    "bars": table("{}|{}\n"),
    "title and empty rows": table("{}, {},\n,,\n\n", "Cache trace\n\nkey,size,\n"),
    "other columns": table("{1},x,GET,{0}\n", "value_size,note,op,obj_id\n"),
    "header as a comment": table("{},{}\n", "# key,size\n"),
    "no last line end": table().rstrip(),
    "gzip": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_same_result(lab, form):
    assert simulate(lab, FORMS[form]) == simulate(lab, table())


def test_standard_input_and_keys_alone(lab):
    done = lab.run("simulate", "-", "--json", "--maxmemory", "30kb", "--maxmemory-policy",
                   "allkeys-lru", input=gzip.compress(table("{}\n").encode()), text=False)
    assert json.loads(done.stdout) == simulate(lab, table("{},256\n"))


@pytest.mark.parametrize("content, message", [
    (table() + "k,big\n", 'line 3001: the size "big"'),
    ("a,1\n\nb,-5\n", 'line 3: the size "-5"'),
    ("a,1\nb\n", "line 2: 1 field where 2 are"),
    ("1,a,5\n2,b,5\n", "line 1: 3 fields"),
    ("key,op\na,get\nb,\x1bfly\n", r'line 3: the operation "\x1bfly"'),
    (monitor((0, "GET", "a")) + "oops\n", "line 3"),
    (monitor((0, "SET", "a", "1")), "no reads"),
    ("", "no reads"),
    (table().encode("utf-16"), "UTF-16"),
    (gzip.compress(table().encode())[:-20], "cut short"),
    (RECORDING.read_bytes()[:-5], "cut short"),
    (RECORDING.read_bytes()[:8] + b"\x09\x01\x01", "version 9"),
], ids=range(12))
def test_bad_traces_get_one_line(lab, content, message):
    (lab.dir / "bad").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = lab.run("simulate", "bad", "--maxmemory", "1mb", status=1)
    assert message.lower() in done.stderr.lower()
    assert len(done.stderr.splitlines()) == 1 and not done.stdout


@pytest.mark.parametrize("args", [
    [], ["--maxmemory", "1mb,"], ["--maxmemory", "1mb", "--maxmemory-policy", "lru"],
    ["--maxmemory", "1mb", "-o", "plot.gif"]])
def test_wrong_usage(lab, args):
    lab.run("simulate", RECORDING, *args, status=2)


def test_monitor_output_has_writes_deletes_and_ttls(lab):
    [row] = simulate(lab, monitor(
        (0, "GET", "a"), (0, "set", "a", "x" * 1000, "EX", "10"),  # a miss, and its fill
        (1, "MSET", "b", "1", "c", "2"), (2, "PING"), (5, "MGET", "a", "b", "c"),
        (6, "DEL", "b"), (9, "GET", "b"),  # a miss
        (11, "GET", "a"),  # a miss
    ))
    assert (row["requests"], row["misses"]) == (6, 3)
    assert row["byte_miss_ratio"] == pytest.approx(2001 / 3003)


def test_volatile_policies_keep_keys_without_a_ttl(lab):
    trace = "key,size,ttl\nkept,936,\n" + "".join(f"{key},936,60\n" for key in range(50))
    rows = simulate(lab, trace + "kept,936,\n", "10k", "volatile-lru,volatile-heat,allkeys-lru")
    assert [row["misses"] for row in rows] == [51, 51, 52]


def test_order_survives_days_between_requests(lab):
    """Stamps wrap after 70 minutes unless they are aged."""
    def trace(step):
        return "time,key,size\n" + "".join(f"{at * step},{key},{size}\n"
                                           for at, (key, size) in enumerate(ROWS))

    assert simulate(lab, trace(3000)) == simulate(lab, trace(1)) == simulate(lab, table())


def test_a_version_1_recording_stays_readable(lab):
    """Made by `record` from 300 look-aside reads, in turn, of 100 keys with 1,000-byte values."""
    rows = simulate(lab, RECORDING.read_bytes(), "100kb,120kb")
    assert [(row["requests"], row["misses"]) for row in rows] == [(300, 300), (300, 100)]


def test_a_sample_estimates_the_whole(lab):
    rng = random.Random(1)
    trace = "".join(f"{int(100_000 ** rng.random())},500\n" for _ in range(200_000))
    [whole], [part] = (simulate(lab, trace, "10%", "allkeys-lru", "--sample", n) for n in "18")
    assert part["requests"] == whole["requests"]
    assert part["miss_ratio"] == pytest.approx(whole["miss_ratio"], abs=0.02)


def test_table_and_plots(lab):
    (lab.dir / "<b>.csv").write_text(table())
    for plot in ("plot.html", "plot.png"):
        text = lab.run("simulate", "<b>.csv", "--maxmemory", "10%,30kb,0", "-o", plot).stdout
    page = (lab.dir / "plot.html").read_text()
    ratio = f"{100 * simulate(lab, table())[0]['miss_ratio']:.2f}%"
    for shown in (text, page):
        assert all(word in shown for word in ("server-lfu", "allkeys-heat", "no limit", ratio))
    assert "<svg" in page and "<b>" not in page
    assert (lab.dir / "plot.png").read_bytes().startswith(b"\x89PNG")
