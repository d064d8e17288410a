"""The ELF reader's input comes from the process under study."""

import os
import random
import struct
import tracemalloc

import pytest

from poireau.target.elf import Elf
from tests.support import LIBRARY, run

EXTREMES = [0, 1, 2**15, 2**16 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**63, 2**64 - 1]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "elf"
    run(["objcopy", "-g", f"--add-gnu-debuglink={LIBRARY}", LIBRARY, path])
    with open(path, "r+b", buffering=0) as opened:
        yield opened


def everything_in(file):
    elf = Elf(file.fileno())
    symbols = elf.symbols()
    functions = [symbols.name(symbol) for symbol in symbols.functions[:200]]
    flags = elf.is_dynamic, elf.has_lines, elf.exports("malloc")
    return elf.build_id, elf.debug_link, functions, elf.probes(), flags


def tables_in(file):
    """The stretches that hold offsets, sizes and counts."""
    elf, header = Elf(file.fileno()), os.pread(file.fileno(), 64, 0)
    segments, sections = struct.unpack_from("<QQ", header, 32)
    named = [s for name, s in elf.sections.items() if "note" in name or "sym" in name]
    spans = [(0, 64), (segments, 56 * len(elf.segments)), *((s.offset, s.size) for s in named)]
    return spans + [(sections, 64 * len(elf.sections))] * 4


def test_a_mangled_file_never_raises_or_takes_much_memory(file):
    original, whole, tables = file.read(), everything_in(file), tables_in(file)
    assert all(whole)
    rng, changed = random.Random(1), 0
    tracemalloc.start()
    for _ in range(400):
        os.pwrite(file.fileno(), original, 0)
        for start, size in rng.choices(tables, k=rng.randint(1, 30)):
            value = rng.choice([*EXTREMES, rng.getrandbits(rng.randint(1, 64))])
            word = value.to_bytes(8, "little")[: rng.choice([2, 4, 8])]
            os.pwrite(file.fileno(), word, start + rng.randrange(size) // len(word) * len(word))
        if rng.random() < 0.1:
            file.truncate(rng.randrange(len(original)))
        changed += everything_in(file) != whole
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert changed > 200
    assert peak < 300 * 2**20


def test_a_table_that_claims_gigabytes_is_not_read(file):
    data, table = file.read(), Elf(file.fileno()).sections[".symtab"]
    place = data.rindex(struct.pack("<QQ", table.offset, table.size))
    os.pwrite(file.fileno(), struct.pack("<Q", 2**33), place + 8)
    file.truncate(2**34)
    assert Elf(file.fileno()).symbols().functions == []
