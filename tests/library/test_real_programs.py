"""Real programs print the same with the library as without it, and are sampled."""

import os
import shutil

import pytest

from tests.library.sources import library_sources
from tests.library.test_hazards import events_in
from tests.support import TESTS, build, need, preloaded, run

PROGRAMS = {  # the tool, the shortest period that is quick enough, and the command
    "g++": ("g++", 16384, 'g++ -O1 -S -o - -x c++ - < "$REAL/work.cc" | cksum'),
    "node": ("node", 64, 'node "$REAL/work.js"'),
    "python": ("python3", 4096, 'PYTHONMALLOC=malloc /usr/bin/python3 "$REAL/work.py"'),
    "perl": ("perl", 64, 'perl "$REAL/work.pl"'),
    "sqlite3": ("sqlite3", 1, 'rm -f db; sqlite3 -init /dev/null db < "$REAL/work.sql"'),
    "sort": ("sort", 1, "seq 200000 | sort -r --parallel=2 -S 2M -T . | cksum"),
    "redis": ("redis-server", 1, 'rm -f dump.rdb; . "$REAL/redis.sh"'),
    "php": ("php", 524288, 'php "$REAL/work.php"'),
    "java": ("java", 4096, "java -XX:-UsePerfData Work"),
    "go": ("go", 1, "./work"),
}
PREPARATIONS = {
    "java": ["javac", "-d", ".", TESTS / "real/Work.java"],
    "go": ["go", "build", "-o", "work", TESTS / "real/work.go"],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_real_program_is_unchanged(name, scratch):
    tool, period, script = PROGRAMS[name]
    need(tool)
    if name in PREPARATIONS:
        run(PREPARATIONS[name], cwd=scratch, timeout=300)

    def output(environment):
        environment = environment | {"REAL": str(TESTS / "real"), "LC_ALL": "C"}
        done = run(["bash", "-eo", "pipefail", "-c", script], env=environment, cwd=scratch)
        return done.stdout + done.stderr

    expected = output(dict(os.environ))
    assert output(preloaded(None)) == expected
    for guard in (0, 1):
        (ledgers := scratch / "ledgers").mkdir()
        assert output(preloaded(period, GUARD=guard, LEDGER_DIR=ledgers, LEDGER_KEEP=1)) == expected
        assert events_in(ledgers) > 0
        shutil.rmtree(ledgers)


@pytest.mark.parametrize("name", ["g++", "node", "python", "perl", "sqlite3"])
def test_cached_unwind_rules_give_libgccs_stacks(name, scratch):
    tool, _, script = PROGRAMS[name]
    need(tool)
    parts = library_sources("base", "stacks")
    wraps = "--wrap=_Unwind_Find_FDE,--wrap=pthread_once,--wrap=abort"
    link = ["-static-libgcc", f"-Wl,--exclude-libs,ALL,{wraps},-z,now"]
    flags = ["-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-omit-frame-pointer"]
    shim = build("library/compare_walks.c", *flags, *parts, *link)
    environment = os.environ | {
        "REAL": str(TESTS / "real"),
        "LD_PRELOAD": str(shim),
        "WALKS": str(scratch / "walks"),
    }
    run(["bash", "-c", script], env=environment, cwd=scratch)
    counts = [
        tuple(map(int, line.split())) for line in (scratch / "walks").read_text().splitlines()
    ]
    assert sum(same for same, _ in counts) > 500
    assert sum(different for _, different in counts) == 0
