"""A command that works without the recommended settings works with them."""

import os
import resource
import subprocess
import sys

import pytest

from poireau.session import launch
from poireau.session.control import ledger_directory
from tests.support import CLI, LIBRARY, build, need, need_root, poireau, preloaded, profile, run


def environment_of(*words, **options):
    lines = poireau("exec", *words, **options).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def test_it_becomes_the_command_with_its_pid_signals_and_status(spawn):
    script = "echo $$; grep SigIgn /proc/self/status; exit 7"
    host = spawn([*CLI, "exec", "--", "sh", "-c", script], stdout=subprocess.PIPE)
    pid, ignored = host.communicate()[0].splitlines()
    assert (int(pid), host.returncode) == (host.pid, 7)
    assert ignored == run(["sh", "-c", script], 7).stdout.splitlines()[1]


def test_the_users_own_settings_stay(scratch):
    given = {"POIREAU_SAMPLE_PERIOD_BYTES": "1M", "POIREAU_LEDGER_DIR": str(scratch)}
    found = environment_of("env", env=os.environ | given)
    assert (
        found.items() >= (given | {"LD_PRELOAD": str(LIBRARY), "POIREAU_DIVERT": "guard"}).items()
    )


def test_the_runtime_is_found_through_a_script_and_not_by_its_name(scratch):
    need("ruby")
    script = scratch / "serve"
    script.write_text('#!/usr/bin/env ruby\nENV.each { |k, v| puts "#{k}=#{v}" }\n')
    script.chmod(0o755)
    assert "libpoireau_ruby" in environment_of(script)["RUBYOPT"]
    namesake = build("programs/puppet.c", name="ruby")
    assert launch.examine(str(namesake)) == (None, False)


@pytest.mark.parametrize("command", ["exec", "run"])
def test_a_setting_that_would_stop_the_command_is_left_out(command, scratch):
    need("node", "javac")
    (scratch / "one.js").write_text('console.log("ok")')
    (scratch / "H.java").write_text(
        'class H { public static void main(String[] a) { System.out.println("ok"); } }'
    )
    (scratch / "options").write_text("-XX:ArchiveClassesAtExit=a.jsa -cp h.jar")
    run(["sh", "-c", "javac H.java && jar cf h.jar H.class"], cwd=scratch)
    flag = "--permission" if "--permission " in run(["node", "--help"]).stdout else None
    guarded = [flag or "--experimental-permission", f"--allow-fs-read={scratch}/one.js", "one.js"]
    for words in (["node", *guarded], ["java", "@options", "H"]):
        done = poireau(command, "--", *words, cwd=scratch)
        assert "ok" in done.stdout
        assert f"leaving out the settings for {words[0]}" in done.stderr


def test_a_sanitized_program_starts():
    done = poireau("exec", build("systems/nothing.c", "-fsanitize=address"))
    assert "sanitizer" in done.stderr


def test_the_directory_is_private_and_a_start_needs_none(monkeypatch, scratch):
    monkeypatch.setattr(ledger_directory, "_PARENTS", (str(scratch / "none"), str(scratch)))
    made = ledger_directory.prepare()
    assert os.stat(made).st_mode & 0o777 == 0o700
    assert ledger_directory.known() == [made]
    os.chmod(made, 0o777)
    assert (ledger_directory.prepare(), ledger_directory.known()) == (None, [])


def test_it_starts_where_nothing_can_be_written():
    need_root()
    script = 'for d in /dev/shm /tmp; do mount -B -o ro $d $d; done; exec "$@"'
    done = run(["unshare", "-m", "sh", "-c", script, "sh", *CLI, "exec", "echo", "fine"])
    assert (done.stdout, "will not outlive a kill" in done.stderr) == ("fine\n", True)


def test_more_processes_are_read_than_there_are_descriptors(puppet):
    hosts = [puppet() for _ in range(90)]
    hosts[-1].tell("a", 1, 1_000_000)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    report = profile("snapshot", *(host.pid for host in hosts), preexec_fn=limit)
    assert len(report["processes"]) == len(hosts)
    assert report["processes"][0]["pid"] == hosts[-1].pid


def test_a_static_program_is_not_offered_attach(spawn):
    host = spawn([build("programs/puppet.c", "-static")], stdin=subprocess.PIPE)
    said = poireau("snapshot", host.pid, status=2, cli=[sys.executable, CLI[1]]).stderr
    assert "statically linked" in said
    assert "attach" not in said


def test_a_directory_stays_bounded_while_workers_are_killed(puppet, scratch):
    running = puppet(LEDGER_DIR=scratch)
    script = "for n in $(seq 300); do sh -c 'kill -9 $$'; done 2>/dev/null; true"
    run(["sh", "-c", script], env=preloaded(LEDGER_DIR=scratch, LEDGER_LIMIT=5))
    left = [path.name for path in scratch.glob("poireau-*.ledger")]
    assert 5 <= len(left) < 200
    assert any(name.startswith(f"poireau-{running.pid}-") for name in left)


@pytest.mark.parametrize("command", ["exec", "run"])
def test_scripts_start_or_fail_as_under_a_shell(command, scratch):
    for name, text in {"bare": "echo hi\n", "orphan": "#!/nonexistent\n"}.items():
        (scratch / name).write_text(text)
        (scratch / name).chmod(0o755)
    assert poireau(command, "--", scratch / "bare").stdout == "hi\n"
    assert "interpreter" in poireau(command, "--", scratch / "orphan", status=127).stderr


def test_a_runtime_in_a_library_of_the_program_is_found():
    flags = ("-shared", "-fPIC", "-Wl,-soname,libjvm.so")
    library = build("systems/nothing.c", *flags, name="libjvm.so")
    host = build("programs/puppet.c", "-Wl,--no-as-needed", library)
    assert launch.examine(str(host))[0].name == "java"
