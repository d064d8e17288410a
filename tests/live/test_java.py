import os
import subprocess

import pytest

from tests.support import ROOT, TESTS, build, need, poireau, preloaded, profile, run


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    need("java", "javac")
    classes = tmp_path_factory.mktemp("classes")
    run(["javac", "-J-XX:TieredStopAtLevel=1", "-d", classes, TESTS / "programs/Callers.java"])
    settings = dict(line.split("=", 1) for line in poireau("env", "java").stdout.splitlines())
    main = ["-cp", classes, "Callers", build("programs/callers_jni.c", "-shared", "-fPIC")]
    return main, {"JAVA_TOOL_OPTIONS": settings["JAVA_TOOL_OPTIONS"]}


PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
COMPILED = ["-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,Callers*::*"]


@pytest.mark.xdist_group("java")
@pytest.mark.parametrize("flags", [["-Xint"], COMPILED], ids=["interpreted", "compiled"])
def test_stacks_are_javas_own_after_sigkill(java, flags, spawn, tmp_path):
    main, agent = java
    environment = preloaded(LEDGER_DIR=tmp_path) | agent
    host = spawn(["java", *flags, *main], env=environment, **PIPES)
    wanted = {host.stdout.readline().strip() for _ in range(4)}
    assert host.stdout.readline() == "ready\n"
    host.kill()
    host.wait()
    report = profile("report", tmp_path)
    found = {
        " ".join(
            f"{f['function']}:{f['line']}"
            for f in site["frames"]
            if f.get("language") and f["line"] and "Callers" in f["function"]
        )
        for site in report["sites"]
        if site["samples"] >= 20
    }
    assert found - {""} == wanted
    leads = {each["lead"]["function"]: each["native"] for each in report["findings"]}
    assert leads.keys() >= {"Callers.buffer", "Callers.compress"}
    assert leads["Callers.keep"]["function"] == "Java_Callers_keep"
    assert "poireau env" not in str(report["notes"])


@pytest.mark.xdist_group("java")
def test_the_agent_is_harmless_without_the_library(java):
    main, agent = java
    assert run(["java", *main], env=os.environ | agent).stdout.endswith("ready\n")


@pytest.mark.xdist_group("java")
def test_a_jvm_without_the_agent_is_told_of_it_alive_and_dead(java, spawn, tmp_path):
    host = spawn(["java", *java[0]], env=preloaded(LEDGER_DIR=tmp_path), **PIPES)
    assert "ready\n" in iter(host.stdout.readline, "")
    assert "`poireau env java`" in poireau("doctor", host.pid, status=None).stdout
    host.kill()
    host.wait()
    assert str(profile("report", tmp_path)["notes"]).count("`poireau env java`") == 1


def test_run_keeps_the_users_own_options():
    environment = os.environ | {"JAVA_TOOL_OPTIONS": "-Xmx1g"}
    done = poireau("run", "--runtime", "java", "printenv", "JAVA_TOOL_OPTIONS", env=environment)
    assert done.stdout == f"-Xmx1g -agentpath:{ROOT}/libpoireau-java.so\n"
