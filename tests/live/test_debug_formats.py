import os
import shutil

import pytest

from tests.support import TESTS, build, need, poireau, preloaded, profile, run

SOURCE = TESTS / "programs/inlined.c"


def line_of(mark):
    return 1 + next(n for n, line in enumerate(SOURCE.read_text().splitlines()) if mark in line)


def compiled(directory, *flags, name="host"):
    run(["cc", "-O2", "-g", *flags, SOURCE, "-o", name], cwd=directory)
    return directory / name


def calls(program, *flags):
    ledgers = program.parent / "ledgers"
    ledgers.mkdir()
    run([program], env=preloaded(LEDGER_DIR=ledgers, LEDGER_KEEP=1))
    frames = profile("report", ledgers, *flags)["sites"][0]["frames"]
    return [(frame["function"], frame["line"]) for frame in frames[:2]]


RIGHT = [("remember", line_of("// inner")), ("main", line_of("// outer"))]


@pytest.mark.parametrize("place", [".", "debug"])
def test_a_dwp_file_gives_the_inlined_function(scratch, place):
    need("llvm-dwp", "llvm-symbolizer")
    program = compiled(scratch, "-gdwarf-4", "-gsplit-dwarf")
    (scratch / "debug").mkdir()
    run(["llvm-dwp", "-e", "host", "-o", f"{place}/host.dwp"], cwd=scratch)
    for part in scratch.glob("*.dwo"):
        part.unlink()
    assert calls(program, "--debug-dir", scratch / "debug") == RIGHT


@pytest.mark.parametrize("link", ["../dwz/common", "/usr/lib/debug/.dwz/common"])
def test_a_dwz_file_gives_the_inlined_function(scratch, link):
    need("dwz", "eu-addr2line")
    for name in ("bin", "dwz", "debug", "debug/.dwz"):
        (scratch / name).mkdir()
    program = compiled(scratch / "bin")
    common = scratch / ("debug/.dwz/common" if os.path.isabs(link) else "dwz/common")
    run(["dwz", "-m", common, "-M", link, program, shutil.copy(program, scratch)])
    assert calls(program, "--debug-dir", scratch / "debug") == RIGHT


def test_zstd_sections_give_lines(scratch):
    program = compiled(scratch)
    run(["objcopy", "--compress-debug-sections=zstd", program])
    assert calls(program) == RIGHT


def test_growth_in_a_stripped_program_says_how_to_get_names(seeded):
    program = build("programs/inlined.c", "-s", "-Wl,--build-id=0xfeedface12345678")
    text = poireau("run", "--", program, "slowly").stderr
    assert "inlined is stripped (build id feedface12345678)" in " ".join(text.split())


def test_a_distributions_file_names_its_debug_package():
    from poireau.symbols.advice import for_stripped
    from poireau.target.elf import Elf

    need("dpkg-query")
    with open("/bin/ls", "rb") as file:
        build_id = Elf(file.fileno()).build_id
    assert "install coreutils-dbgsym" in for_stripped("/bin/ls", build_id)
    assert "install" not in for_stripped("/bin/ls", "0123")
