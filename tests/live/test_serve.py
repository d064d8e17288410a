import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import urllib.error

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import ROOT, SURE, get, need, poireau, run, samples_in
from tools.support import wait_for


def metrics(address):
    families = text_string_to_metric_families(get(f"http://{address}/metrics").decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_prometheus_scrapes_it_and_finds_the_growing_site(puppet, serve, spawn, tmp_path):
    need("prometheus", "promtool")
    host = puppet()
    host.send("steady", 20_000, 100_000)
    address = serve(host.pid)
    rules = re.search(r"```yaml\n(groups:.*?)```", (ROOT / "docs/fleet.md").read_text(), re.DOTALL)[
        1
    ]
    (tmp_path / "rules.yml").write_text(rules)
    run(["promtool", "check", "rules", tmp_path / "rules.yml"])
    run(["promtool", "check", "metrics"], input=get(f"http://{address}/metrics").decode())
    job = {"job_name": "heap", "static_configs": [{"targets": [address]}]}
    settings = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [job],
        "rule_files": ["rules.yml"],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        api = f"127.0.0.1:{spare.getsockname()[1]}"
    flags = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        f"--web.listen-address={api}",
    ]
    spawn(["prometheus", *flags], cwd=tmp_path, stderr=subprocess.DEVNULL)

    def growing():
        try:
            reply = get(f"http://{api}/api/v1/query?query=poireau_site_growth_bytes_per_second%3E0")
        except OSError:
            return None
        return json.loads(reply)["data"]["result"]

    assert [row["metric"]["site"] for row in wait_for(growing, seconds=90)] == ["leak_steadily"]


def test_pprof_and_a_browser_can_pull(puppet, serve, tmp_path, monkeypatch):
    need("go")
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    host = puppet()
    host.tell("a", 7)
    address = serve(host.pid)
    top = run(
        ["go", "tool", "pprof", "-top", "-unit=B", f"http://{address}/debug/pprof/heap"],
        timeout=400,
    ).stdout
    assert re.search(r"7000000B .* leak_a", top)
    assert b"leak_a (puppet.c" in get(f"http://{address}/")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(f"http://{address}/../../etc/passwd")
    assert "cannot listen" in poireau("serve", host.pid, "--listen", address, status=2).stderr


def test_it_follows_processes_as_they_come_and_go(puppet, serve, scratch):
    address = serve("--ledger-dir", scratch, "--cache", "0")
    assert metrics(address)["poireau_processes",] == 0
    host = puppet(LEDGER_DIR=scratch)
    host.tell("a", 3)
    wait_for(lambda: metrics(address).get(("poireau_site_live_bytes", "leak_a")) == 3 * SURE)
    host.end("kill")
    wait_for(lambda: metrics(address)["poireau_live_bytes",] == 0)


def test_labels_are_bounded_and_scrapes_are_cached(puppet, serve):
    host = puppet()
    for order in (("a", 3), ("b", 2), ("fill", 1)):
        host.tell(*order)
    address = serve(host.pid, "--top", "1", "--cache", "1h")
    host.tell("a", 50)
    found = {
        key[1]: value // SURE
        for key, value in metrics(address).items()
        if key[0] == "poireau_site_live_bytes"
    }
    assert found == {"leak_a": 3, "[other]": 3}


def test_a_scrape_outlasts_a_flood_of_idle_connections(puppet, serve):
    place = ("127.0.0.1", int(serve(puppet().pid).split(":")[1]))
    with contextlib.ExitStack() as stack:
        scrape = stack.enter_context(socket.create_connection(place, 30))
        scrape.sendall(b"GET /metrics HTTP/1.1\r\nHost: here\r\n")
        for _ in range(300):
            stack.enter_context(socket.create_connection(place, 30))
        assert metrics(":".join(map(str, place)))  # so all those have been accepted
        scrape.sendall(b"\r\n")
        assert b"poireau_processes 1" in scrape.makefile("rb").read()


def test_slow_and_malformed_clients_hold_nobody_up(puppet, serve):
    address = serve(puppet().pid)
    place = ("127.0.0.1", int(address.split(":")[1]))
    slow = [socket.create_connection(place) for _ in range(200)]
    for request in (
        b"\xff\x00\r\n\r\n",
        b"GET /" + b"x" * 20_000 + b"\r\n",
        b"DELETE / HTTP/1.1\r\n\r\n",
    ):
        with socket.create_connection(place, 30) as client:
            client.sendall(request)
            assert client.recv(100).startswith(b"HTTP/1.1 40")
    assert metrics(address)["poireau_processes",] == 1
    for client in slow:
        client.close()


@pytest.mark.parametrize("has_file", [True, False])
def test_the_last_profile_outlives_its_process(puppet, serve, scratch, has_file):
    host = puppet(**{"LEDGER_DIR": scratch} if has_file else {})
    host.tell("a", 3)
    address = serve(host.pid, "--cache", "0")
    host.end("kill")
    wait_for(lambda: metrics(address)["poireau_processes",] == 0)
    assert metrics(address)["poireau_blind_spots", "no_process"] == 1
    assert metrics(address)["poireau_recent_deaths",] == has_file
    assert samples_in(json.loads(get(f"http://{address}/profile.json")), "leak_a") == 3
    opening = f"puppet (pid {host.pid}) {'was killed' if has_file else 'has ended'}"
    assert f'<section class="alarm"><h1>{opening}' in get(f"http://{address}/").decode()


def test_a_leak_is_still_told_after_its_worker_has_gone(puppet, serve):
    leaking, other = puppet(), puppet()
    leaking.send("steady", 20_000, 100_000)
    address = serve(leaking.pid, other.pid, "--cache", "0")
    wait_for(lambda: metrics(address)["poireau_growing_sites",])
    os.kill(leaking.pid, signal.SIGKILL)
    wait_for(lambda: metrics(address)["poireau_processes",] == 1)
    (spot,) = json.loads(get(f"http://{address}/profile.json"))["blind_spots"]
    assert spot["kind"] == "ended_growing"
    assert re.match(rf"Process {leaking.pid} ended while \w+ \(puppet.c", spot["message"])


def test_a_death_is_still_told_after_a_restart(puppet, serve, scratch):
    first = puppet(LEDGER_DIR=scratch)
    first.tell("a", 3)
    address = serve("--ledger-dir", scratch, "--cache", "0")
    first.end("kill")
    puppet(LEDGER_DIR=scratch).tell("b", 1)
    wait_for(lambda: ("poireau_site_live_bytes", "leak_b") in metrics(address))
    page = get(f"http://{address}/").decode()
    assert f"<h1>puppet (pid {first.pid}) was killed" in page
    assert "The rest is about what runs now." in page
