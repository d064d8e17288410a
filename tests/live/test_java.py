import os
import subprocess

import pytest

from tests.support import TESTS, need, poireau, preloaded, profile, run


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    need("java", "javac")
    classes = tmp_path_factory.mktemp("classes")
    run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, TESTS / "programs/Callers.java"])
    settings = dict(line.split("=", 1) for line in poireau("env", "java").stdout.splitlines())
    return ["java", "-cp", classes], {"JAVA_TOOL_OPTIONS": settings["JAVA_TOOL_OPTIONS"]}


COMPILED = ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Callers*::*"]


@pytest.mark.xdist_group("java")
@pytest.mark.parametrize("flags", [["-Xint"], COMPILED], ids=["interpreted", "compiled"])
def test_stacks_are_javas_own_after_sigkill(java, flags, spawn, tmp_path):
    command, agent = java
    environment = preloaded(LEDGER_DIR=tmp_path) | agent
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    host = spawn([*command, *flags, "Callers"], env=environment, **pipes)
    wanted = {host.stdout.readline().strip() for _ in range(3)}
    assert host.stdout.readline() == "ready\n"
    host.kill()
    host.wait()
    report = profile("report", tmp_path)
    found = {
        " ".join(
            f"{f['function']}:{f['line']}"
            for f in site["frames"]
            if "Callers" in str(f["function"])
        )
        for site in report["sites"]
        if site["samples"] >= 20
    }
    assert found - {""} == wanted
    leads = {finding["lead"]["function"] for finding in report["findings"]}
    assert leads >= {"Callers.buffer", "Callers.compress"}


@pytest.mark.xdist_group("java")
def test_the_agent_is_harmless_without_the_library(java):
    command, agent = java
    assert run([*command, "Callers"], env=os.environ | agent).stdout.endswith("ready\n")
