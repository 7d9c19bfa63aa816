"""Globs mean what they mean in the server's KEYS."""
import ctypes
import itertools
import random

import pytest

from harness.process import BUILD


class Bytes(ctypes.Structure):
    _fields_ = [("data", ctypes.c_char_p), ("len", ctypes.c_size_t)]


def compare(server, names, globs):
    """Returns how many globs matched some names but not all."""
    match = ctypes.CDLL(str(BUILD / "glob.so")).glob_match
    match.argtypes, match.restype = [Bytes, Bytes, ctypes.c_bool], ctypes.c_bool
    texts = {name: Bytes(name, len(name)) for name in names}
    server.client.mset(dict.fromkeys(names, 1))
    pipeline = server.client.pipeline(transaction=False)
    for glob in globs:
        pipeline.keys(glob)
    telling = 0
    for glob, listed in zip(globs, pipeline.execute()):
        pattern = Bytes(glob, len(glob))
        ours = {name for name, text in texts.items() if match(pattern, text, False)}
        assert ours == set(listed), glob
        telling += 0 < len(ours) < len(texts)
    return telling


def words(alphabet, longest):
    return [bytes(word) for length in range(longest + 1)
            for word in itertools.product(alphabet, repeat=length)]


@pytest.mark.matrix
def test_short_globs_well_formed_or_not(server):
    rng = random.Random(1)
    alphabet = b"ac*?[]^-\\"
    globs = words(alphabet, 3) + [
        bytes(rng.choices(alphabet + b"[]-*\0\xe9", k=rng.randint(4, 8))) for _ in range(3000)]
    names = words(b"abc*[]^-\\\0\xe9", 1) + words(b"ac]-", 3)
    assert compare(server, names, globs) > 1000


def test_long_names_and_wide_runs(server):
    rng = random.Random(2)
    names = [bytes(rng.choices(b"ab", k=rng.randint(1, 900))) for _ in range(30)]

    def run_from(name):
        start = rng.randrange(len(name))
        return b"".join(rng.choice([b"%c" % byte] * 6 + [b"?", b"[%c-%c]" % (byte, byte), b"[^c]"])
                        for byte in name[start:start + rng.choice([3, 9, 63, 64, 65, 140])])

    globs = [b"*%s*%s*" % (run_from(name), run_from(name)) for name in names * 5]
    assert compare(server, names, globs) > 50
