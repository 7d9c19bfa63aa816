"""Seeded look-aside workloads, as lists of (key number, size), and traces from files."""
import gzip
import itertools
import math
import random

MAX_SIZE = 1 << 20
DEFAULT_SIZE = 256
KEY_OVERHEAD = 64


def _zipf(rng, keys, exponent, count):
    weights = itertools.accumulate(rank ** -exponent for rank in range(1, keys + 1))
    return rng.choices(range(keys), cum_weights=list(weights), k=count)


def steady(rng, count):
    """Fixed, skewed popularity."""
    return _zipf(rng, count // 3, 0.9, count)


def churning(rng, count):
    """New keys all the time: many are read once, the rest in a burst that fades."""
    times = []
    for key in itertools.count():
        born = rng.uniform(-count / 4, count)
        life = rng.lognormvariate(math.log(count / 50), 1.5)
        reads = min(int(rng.paretovariate(1.1)), count // 200)
        moments = [born] + [born + rng.expovariate(1 / life) for _ in range(reads - 1)]
        times += [(moment, key) for moment in moments if 0 <= moment < count]
        if len(times) >= count:
            return [key for _, key in sorted(times)[:count]]


def scanned(rng, count):
    """Skewed popularity, with a batch job that now and then walks through cold keys."""
    keys, cold = _zipf(rng, count // 5, 1.0, count), itertools.count(count)
    return [next(cold) if at * 40 // count % 5 == 3 and at % 4 else key
            for at, key in enumerate(keys)]


def shifting(rng, count):
    """The working set is replaced three times."""
    keys = _zipf(rng, count // 10, 0.9, count)
    return [key + at * 4 // count * count for at, key in enumerate(keys)]


def generated(count, with_sizes):
    """Sizes are log-normal around 2 kB, and have nothing to do with popularity."""
    traces = {}
    for shape in (steady, churning, scanned, shifting):
        rng = random.Random(shape.__name__)
        keys = shape(rng, count)
        sizes = {key: min(int(rng.lognormvariate(math.log(2048), 1.8)) + 1, MAX_SIZE)
                 for key in dict.fromkeys(keys)}
        traces[shape.__name__] = [(key, sizes[key] if with_sizes else DEFAULT_SIZE) for key in keys]
    return traces


def real(directory, with_sizes):
    """The files of `key,size` lines in which sizes are known, or those in which all are 0."""
    traces = {}
    for path in sorted(directory.glob("*.csv*")) if directory else []:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
            first = [line.split(",") for line in itertools.islice(lines, 100)]
            if any(int(size) for _, size in first) == with_sizes:
                rows = itertools.chain(first, (line.split(",") for line in lines))
                traces[path.name.split(".")[0]] = [(int(key), int(size) or DEFAULT_SIZE)
                                                   for key, size in rows]
    return traces


def divided(trace, divisor):
    return [(key, max(1, size // divisor)) for key, size in trace]


def footprint(trace):
    return sum(size + KEY_OVERHEAD for size in dict(trace).values())


def save(trace, path, rate=None):
    """With a `rate`, each request has its time."""
    with open(path, "w") as file:
        if rate:
            file.write("time_ms,key,size\n")
            file.writelines(f"{at * 1000 // rate},k:{key},{size}\n"
                            for at, (key, size) in enumerate(trace))
        else:
            file.writelines(f"{key},{size}\n" for key, size in trace)
    return path
