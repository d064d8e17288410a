"""What the tests share: building programs, running the product, and steering a host."""

import json
import os
import re
import shlex
import shutil
import subprocess
import urllib.request

import pytest

from tools.support import CLI, LIBRARY, ROOT, compiled, system_libraries

TESTS = ROOT / "tests"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
# At this period, a block of this size is all but sure to be sampled, and weighs its own size.
PERIOD, SURE = 16384, 1_000_000


def lacks(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}")


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            lacks(tool)


def need_root():
    if os.geteuid():
        lacks("root")


def allocator(name):
    stem = {"tcmalloc": "tcmalloc_minimal"}.get(name, name)
    found = system_libraries(f"lib{stem}.so.[0-9]")
    return found[0] if found else lacks(name)


def build(source, *flags, compiler=None, name=None):
    """Compiles a file under tests/, once for each set of flags."""
    source = TESTS / source
    compiler = compiler or (
        "c++ -std=c++17 -fsized-deallocation" if source.suffix == ".cc" else "cc"
    )
    need(compiler.split()[0])
    command = [
        *shlex.split(compiler),
        "-O1",
        "-g",
        "-D_GNU_SOURCE",
        "-fno-builtin",
        "-pthread",
        "-w",
    ]
    command += [str(source), *map(str, flags), "-ldl"]
    # Readable by other users, and shared by the workers of one run.
    return compiled(command, os.environ["POIREAU_TEST_BUILD"], name or source.stem)


def build_library(directory, **variables):
    subprocess.run([ROOT / "make.sh"], cwd=directory, env=os.environ | variables, check=True)
    return directory / "libpoireau.so"


def assert_otel_arguments(library, machine):
    registers = {"x86_64": "8@%rdi 8@%rsi 8@%rdx", "aarch64": "8@x0 8@x1 8@x2"}[machine]
    notes = run(["readelf", "-n", library]).stdout
    found = re.findall(r"otel_memory\s+Name: (\w+)\n.*\n\s+Arguments: (.*)", notes)
    assert sorted(found) == [("alloc", registers), ("free", registers.split()[0])]


def preloaded(period=PERIOD, library=LIBRARY, **settings):
    """An environment for a host. Settings are named without their POIREAU_ prefix."""
    environment = os.environ | {f"POIREAU_{key}": str(value) for key, value in settings.items()}
    if period:
        environment["POIREAU_SAMPLE_PERIOD_BYTES"] = str(period)
    return environment | {"LD_PRELOAD": str(library)}


def run(command, status=0, **options):
    options = {"timeout": 120, "text": True, "errors": "replace"} | options
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(list(map(str, command)), capture_output=True, check=False, **options)
    assert "Traceback" not in str(done.stderr), done.stderr
    assert status is None or done.returncode == status, (done.returncode, done.stdout, done.stderr)
    return done


def poireau(*words, status=0, cli=CLI, **options):
    return run([*cli, *words], status, **options)


def profile(command, *words, **options):
    """The JSON report of a command. A job's own output comes before it."""
    done = poireau(command, "--format", "json", "-o", "-", *words, **options)
    return json.loads(done.stdout.splitlines()[-1])


def names(frames):
    return [frame["function"] for frame in frames]


def sites_of(report, function):
    return [site for site in report["sites"] if function in names(site["frames"])]


def samples_in(report, function):
    return sum(site["samples"] for site in sites_of(report, function))


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=30
    ) as reply:
        return reply.read()


class Puppet:
    """programs/puppet.c, which does as it is told and then answers."""

    def __init__(self, process, greeting="hello"):
        self.process = process
        self.pid = process.pid
        self.tell(greeting)

    def send(self, *words):
        self.process.stdin.write(" ".join(map(str, words)) + "\n")
        self.process.stdin.flush()

    def tell(self, *words):
        self.send(*words)
        answer = self.process.stdout.readline()
        assert answer, "the puppet has died"
        return int(answer)

    def end(self, how="exit"):
        self.send(how)
        return self.process.wait(30)
