"""Runs as root in a booted system, and tries the drop-in on real units. Writes a check a line."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent
UNITS, REPORTS = Path("/etc/systemd/system"), Path("/var/log/poireau")
VERSION_1 = Path("/run/memory-cgroup")
LIMIT = 128 * 2**20
LEAKY = r"leaky@a\x2db"
LEAKY_UNIT = f"""[Service]
ExecStart={HERE}/server
DynamicUser=yes
RuntimeDirectory=leaky
StateDirectory=leaky
Restart=on-failure
"""
WITNESS = "[Service]\nExecStartPost=+/bin/sh -c 'env >/run/environment'\n"
VARYING = ("INVOCATION_ID", "JOURNAL_STREAM", "MAINPID", "SYSTEMD_EXEC_PID")
OURS = {"LD_PRELOAD", "POIREAU_SAMPLE_PERIOD_BYTES", "POIREAU_LEDGER_DIR"}
# nginx gives its stop five seconds, and a large program's symbols can take longer.
ANALYZER = f"""#!/bin/sh
case "$*" in *-o*nginx*) sleep 7;; esac
exec {HERE}/scripts/poireau.py "$@"
"""
FILL = "for i = 1, 1e6 do redis.call('set', i, string.rep('x', 10000)) end"


def check(claim, held, seen=""):
    with open(HERE / "checks", "a") as checks:
        print(json.dumps([claim, bool(held), str(seen)]), file=checks)


def run(*words, must=True):
    done = subprocess.run(words, capture_output=True, text=True, timeout=200, check=False)
    if must and done.returncode:
        raise RuntimeError(f"{words}: {done.stderr}")
    return done.stdout.strip()


def shown(unit, name):
    return run("systemctl", "show", "--value", "-p", name, unit)


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.2)


def drop(unit, name, text):
    (folder := UNITS / f"{unit}.service.d").mkdir(exist_ok=True)
    (folder / f"{name}.conf").write_text(text)
    run("systemctl", "daemon-reload")


def ledger_pids(unit):
    names = Path(f"/dev/shm/poireau-{unit}").glob("poireau-*.ledger")
    return {int(path.name.split("-")[1]) for path in names}


def family(pid):
    return {pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())}


def begin(unit, verb="start"):
    run("systemctl", "reset-failed")
    run("systemctl", verb, unit)
    time.sleep(1)
    return int(shown(unit, "MainPID"))


def one_life(unit):
    """All that could show a side effect, from a start to an ordinary stop."""
    pid = begin(unit)
    settings = Path("/run/environment").read_text().splitlines()
    seen = {line for line in settings if not line.startswith(VARYING)}
    for mount in Path(f"/proc/{pid}/mounts").read_text().splitlines():
        seen.add("mount {1} {3:.2}".format(*mount.split()))
    seen.add(f"shares mounts: {os.path.samefile(f'/proc/{pid}/ns/mnt', '/proc/1/ns/mnt')}")
    status = Path(f"/proc/{pid}/status").read_text()
    seen.update(re.findall(r"^(?:Uid|Gid|Umask|CapEff|NoNewPrivs|Seccomp):.*", status, re.M))
    run("systemctl", "stop", unit)
    seen.update(f"left {path}" for path in Path("/run").iterdir())
    return seen | {f"result {shown(unit, 'Result')}"}


def ordinary_life(unit):
    drop(unit, "witness", WITNESS)
    without = one_life(unit)
    drop(unit, "poireau", (HERE / "drop-in.conf").read_text())
    changes = {line.partition("=")[0] for line in one_life(unit) ^ without}
    claim = "only three variables differ; not its mounts, rights, result or what it leaves in /run"
    check(f"{unit}: {claim}", changes == OURS, " ".join(changes ^ OURS))
    left = os.listdir(f"/dev/shm/poireau-{unit}")
    begin(unit)
    pid = begin(unit, "restart")
    check(f"{unit}: a stop and a restart leave nothing", not left and not REPORTS.exists())
    check(f"{unit}: each process has its ledger", ledger_pids(unit) == family(pid))
    return pid


def report_on(unit, pid, result):
    """Waits for the unit to fail, or to be restarted."""

    def is_over():
        is_noticed = int(shown(unit, "MainPID")) != pid
        return is_noticed and shown(unit, "SubState") in ("running", "failed")

    wait_for(is_over, f"the end of {unit}")
    wait_for(lambda: not any(Path("/run").glob("poireau-*")), "the report, and its copy to go")
    path = REPORTS / f"{unit}.{result}.json"
    report, text = json.loads(path.read_text()), run("poireau", "report", path)
    shutil.rmtree(REPORTS)
    is_told = any((p["pid"], p["state"]) == (pid, "killed") for p in report["processes"])
    return report, is_told, " ".join(text.split("\n\n")[0].split())


def killed(unit, pid):
    pids = family(pid)
    os.kill(pid, signal.SIGKILL)
    report, is_told, said = report_on(unit, pid, "signal")
    is_whole = {process["pid"] for process in report["processes"]} == pids
    claim = f"{unit}: SIGKILL saves a report of its processes and no others"
    check(claim, is_told and is_whole, "" if is_told and is_whole else said)
    if shown(unit, "Restart") == "no":
        check(f"{unit}: no ledger is left, though the report was slow", not ledger_pids(unit))
    else:
        time.sleep(1)
        is_afresh = ledger_pids(unit) == {int(shown(unit, "MainPID"))}
        check(f"{unit}: it is restarted, and only the new ledger is there", is_afresh)
    run("systemctl", "stop", unit)


def out_of_memory(unit, *load):
    drop(unit, "limit", f"[Service]\nMemoryMax={LIMIT}\nMemorySwapMax=0\n")
    pid = begin(unit)
    if VERSION_1.exists():
        (group := VERSION_1 / str(pid)).mkdir()
        (group / "memory.limit_in_bytes").write_text(str(LIMIT))
        (group / "memory.swappiness").write_text("0")
        (group / "cgroup.procs").write_text(str(pid))
    if load:
        run(*load, must=False)
    report, is_told, said = report_on(unit, pid, "signal" if VERSION_1.exists() else "oom-kill")
    if VERSION_1.exists():
        is_told &= "oom_kill 1" in (group / "memory.oom_control").read_text()
    is_full = 0.6 * LIMIT < report["bytes"] < 1.8 * LIMIT
    check(f"{unit}: an OOM kill saves a report of about its limit", is_told and is_full, said)
    return [finding["lead"]["function"] for finding in report["findings"] if finding["growing"]]


def main():
    Path("/usr/bin/poireau").write_text(ANALYZER)
    Path("/usr/bin/poireau").chmod(0o755)
    run("sh", "-ec", (HERE / "install.sh").read_text())
    shutil.copy(HERE / "poireau@.service", UNITS)
    (UNITS / "leaky@.service").write_text(LEAKY_UNIT)
    for unit in ("redis-server", "nginx", LEAKY):
        killed(unit, ordinary_life(unit))
    out_of_memory("redis-server", "redis-cli", "eval", FILL, "0")
    growing = out_of_memory(LEAKY)
    check(f"{LEAKY}: that report names the leak", growing == ["lose_reply"], growing)
    journal = run("journalctl", "--output=cat")
    complaints = re.findall(
        r".*(?:poireau: |ERROR: ld\.so|/poireau\S*\.(?:conf|service):\d).*", journal
    )
    check(
        "the journal has no complaint",
        "nginx" in journal and not complaints,
        "".join(complaints[:3]),
    )


try:
    main()
except Exception as error:
    run("journalctl", "--sync")
    check("the trial ran to its end", False, f"{error!r}\n{run('journalctl', '-n', '15')}")
