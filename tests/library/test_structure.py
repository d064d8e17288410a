"""What an auditor relies on: the imports, the layers, and that docs/host.md tells all."""

import re
from graphlib import TopologicalSorter

import pytest

from tests.library.sources import LAYERS, SOURCES, files_of
from tests.support import LIBRARY, ROOT, build, need, preloaded, run

RANKS = {path: rank for rank, layer in enumerate(LAYERS) for path in files_of(layer)}
HOST_PAGE = (ROOT / "docs/host.md").read_text()
IMPORTS = {
    "_r_debug": "the loader's list of objects, which is data",
    "_dl_debug_addr": "the same in musl",
    "__errno_location": "arithmetic on the thread pointer, for calloc's overflow",
}


def symbols(file, *options):
    return {line.split()[-1] for line in run(["nm", *options, file]).stdout.splitlines()}


def test_every_import_is_known_to_be_safe_and_old():
    found = [name.partition("@GLIBC_") for name in symbols(LIBRARY, "-D", "--undefined-only")]
    assert {name for name, _, _ in found} == set(IMPORTS)
    assert all(tuple(map(int, (version or "2").split("."))) <= (2, 17) for _, _, version in found)


def test_everything_that_a_host_loads_runs_on_old_glibc():
    found = {name for file in ROOT.glob("*.so") for name in symbols(file, "-D", "--undefined-only")}
    minors = {name: name.partition("@GLIBC_2.")[2].partition(".")[0] for name in found}
    assert "pthread_create" in " ".join(found)
    assert [name for name, minor in minors.items() if int(minor or 0) > 17] == []


def test_each_layer_uses_only_those_before_it_and_no_objects_form_a_cycle(tmp_path):
    need("clang")
    flags = [*run([ROOT / "make.sh", "flags"]).stdout.split(), "-O0", "-g0"]
    checks = ["-Werror", "-Watomic-implicit-seq-cst"]
    defined, used = {}, {}
    for source in (path for path in RANKS if path.suffix == ".c"):
        run(["clang", *flags, *checks, "-c", source, "-o", tmp_path / "part.o"])
        # What the hooks export is theirs only for the host.
        rows = [row.split()[-2:] for row in run(["nm", tmp_path / "part.o"]).stdout.splitlines()]
        defined |= {symbol: source for kind, symbol in rows if kind in "BDRT"}
        used[source] = {symbol for kind, symbol in rows if kind == "U"}
    needs = {name: {defined[s] for s in wanted if s in defined} for name, wanted in used.items()}
    assert [(a, b) for a in needs for b in needs[a] if RANKS[b] > RANKS[a]] == []
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs) > 30


def test_no_header_reaches_into_a_later_layer():
    for path, own in RANKS.items():
        for included in re.findall(r'#include "(.*\.h)"', path.read_text()):
            assert RANKS[(path.parent / included).resolve()] <= own, (path, included)


def table_under(heading):
    section = HOST_PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [row.split("|")[1:-1] for row in section.splitlines() if row.startswith("| ")][1:]


def test_the_page_lists_every_export():
    listed = [name for row in table_under("Exports") for name in re.findall("`(.*?)`", row[0])]
    patterns = [re.compile(name.replace("*", ".*")) for name in listed]
    exported = symbols(LIBRARY, "-D", "--defined-only")
    assert [name for name in exported if not any(p.fullmatch(name) for p in patterns)] == []
    assert [p.pattern for p in patterns if not any(map(p.fullmatch, exported))] == []


def listed_calls():
    return {name for row in table_under("System calls") for name in re.findall("`(\\w+)`", row[1])}


def test_the_page_lists_the_system_calls_of_the_source():
    made = set(re.findall(r"\bCALL\((?!name)(\w+)", (SOURCES / "base/system.c").read_text()))
    through_libc_in_guard_mode = {"rt_sigaction", "tgkill"}
    assert listed_calls() == made | through_libc_in_guard_mode


@pytest.mark.parametrize("guard", [0, 1])
def test_the_page_lists_the_system_calls_that_strace_sees(guard, scratch):
    """Those whose innermost frame is the library's."""
    need("strace")
    (scratch / "plugin.so").symlink_to(build("programs/plugin.c", "-shared", "-fPIC"))
    settings = preloaded(1, LEDGER_DIR=scratch, GUARD=guard, STACKS="maybe")
    strace = ["strace", "-fk", "-o", "log", "-E", f"LD_PRELOAD={settings.pop('LD_PRELOAD')}"]
    script = "a 20 3000\nthread 2\nfree 20\nbrief 1\nexec\n"
    run([*strace, build("programs/puppet.c", "-O0")], env=settings, input=script, cwd=scratch)
    ours = r"^\d+ +(?:<\.\.\. )?(\w+).*\n > \S*libpoireau\.so"
    seen = set(re.findall(ours, (scratch / "log").read_text(), re.MULTILINE))
    assert {"getcwd", "mprotect", "renameat2", "unlinkat", "write"} <= seen <= listed_calls()
