"""/debug/pprof as its scrapers use it. Go's own pprof does the decoding."""

import contextlib
import os
import re
import select
import signal
import socket
import subprocess
import sys
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from tests.support import CLI, SURE, Puppet, build, get, need, preloaded, run
from tools.support import wait_for


class Scrape(NamedTuple):
    text: str
    allocated: Counter  # these three are by a stack's addresses
    in_use: Counter
    names: dict


@pytest.fixture
def scrape(tmp_path):
    need("go")

    def fetch(address, route="allocs"):
        (tmp_path / "scrape").write_bytes(get(f"http://{address}/debug/pprof/{route}"))
        command = ["go", "tool", "pprof", "-raw", "-symbolize=none", tmp_path / "scrape"]
        text = run(command, timeout=400).stdout
        samples, _, rest = text.partition("\nLocations\n")
        places = {n: place for n, *place in re.findall(r"(\d+): (0x\w+) (?:M=\d+ )?(.*)", rest)}
        found = Scrape(text, Counter(), Counter(), {})
        for space, held, ids in re.findall(r"-?\d+ +(-?\d+) +-?\d+ +(-?\d+): ([\d ]+)", samples):
            key = tuple(places[n][0] for n in ids.split())
            found.allocated[key] += int(space)
            found.in_use[key] += int(held)
            found.names[key] = " ".join(places[n][1] for n in ids.split())
        return found

    return fetch


def under(found, column, name):
    return sum(size for key, size in column.items() if name in found.names[key])


class Alloy:
    """Takes from each stack's alloc_space the last that it saw at those addresses."""

    def __init__(self, scrape, address):
        self._fetch = lambda: scrape(address)
        self.last = self._fetch()

    def gains(self, *names):
        found = self._fetch()
        assert set(found.allocated) >= {key for key, size in self.last.allocated.items() if size}
        gains = {key: size - self.last.allocated[key] for key, size in found.allocated.items()}
        assert min(gains.values(), default=0) >= 0
        self.last = found
        return [under(found, gains, name) for name in names]


def test_differences_by_address_are_true_as_the_ranking_changes(puppet, serve, scrape, scratch):
    host = puppet()
    host.tell("a", 3)
    alloy = Alloy(scrape, address := serve(host.pid, "--cache", "0"))

    def gains():
        get(f"http://{address}/debug/pprof/allocs?seconds=1")  # so that no reading is old
        return alloy.gains("leak_a", "leak_b", "churn")

    host.tell("b", 1, 100 * SURE)
    host.tell("churn", 5)
    assert gains() == [0, 100 * SURE, 5 * SURE]
    host.tell("free", 4)
    host.tell("thread", 2)  # whose stack is of other modules, in another order
    assert gains() == [2 * SURE, 0, 0]
    assert under(alloy.last, alloy.last.in_use, "leak_") == 2 * SURE
    assert "alloc_space/bytes[dflt]" in alloy.last.text
    assert "Duration" not in alloy.last.text
    assert "inuse_space/bytes[dflt]" in scrape(address, "heap").text


def has_processes(address, count):
    return f"poireau_processes {count}.0".encode() in get(f"http://{address}/metrics")


@pytest.mark.parametrize("options", [[], ["--min-age", "1h", "--ignore", "churn"]])
def test_counters_outlast_the_workers(puppet, serve, scrape, scratch, options):
    address = serve("--ledger-dir", scratch, "--cache", "0", *options)
    alloy = Alloy(scrape, address)
    for ending in ("exit", "kill"):
        worker = puppet(LEDGER_DIR=scratch)
        wait_for(lambda: has_processes(address, 1))
        worker.tell("a", 4)
        worker.tell("churn", 3)
        worker.end(ending)
        wait_for(lambda: has_processes(address, 0))
        assert alloy.gains("leak_a", "[ignored]" if options else "churn") == [4 * SURE, 3 * SURE]
        assert not any(alloy.last.in_use.values())


def test_lines_of_python_have_addresses_of_their_own(spawn, serve, scrape):
    script = """import sys
def first(): return bytearray(10**7)
def second(): return bytearray(10**7)
for line in sys.stdin: print(len(globals()[line.strip()]()), flush=True)"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    host = Puppet(spawn([sys.executable, "-c", script], env=preloaded("256K"), **pipes), "first")
    alloy = Alloy(scrape, address := serve(host.pid, "--cache", "0"))
    host.tell("second")
    get(f"http://{address}/debug/pprof/allocs?seconds=1")
    assert alloy.gains("first <string>", "second <string>") == [0, pytest.approx(10**7, abs=100)]


def test_stacks_that_give_way_are_counted_once(spawn, serve, scrape, scratch):
    plugin = build("programs/uptime.c", "-O0", "-DPLUGIN", "-shared", "-fPIC", name="plugin.so")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": scratch}
    command = [build("programs/uptime.c", "-O0"), plugin]
    host = Puppet(spawn(command, env=preloaded(), **pipes), 100)
    alloy = Alloy(scrape, address := serve(host.pid, "--cache", "0", "--ignore", "descend"))
    host.tell(15_000)
    get(f"http://{address}/debug/pprof/allocs?seconds=1")
    everything, unnamed = alloy.gains("", "[no stack]")
    assert unnamed > 0
    assert everything == pytest.approx(15_150 * SURE, abs=5 * SURE)  # the rest is the loader's


def test_seconds_gives_the_change_and_holds_nobody_up(puppet, serve, scrape):
    host = puppet()
    host.tell("a", 9)
    address = serve(host.pid, "--cache", "1h")
    host.tell("a", 1)  # after the last reading, but before the request
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(scrape, address, "heap?seconds=3")
        wait_for(lambda: b"poireau_live_samples 10.0" in get(f"http://{address}/metrics"))
        host.tell("free", 2)
        host.tell("b", 3)
        assert not waiting.done()
        found = waiting.result()
    changes = [under(found, c, name) for name in ("leak_a", "leak_b") for c in found[1:3]]
    assert changes == [0, -2 * SURE, 3 * SURE, 3 * SURE]
    assert re.search(r"Duration: [3-9]\.", found.text)


def test_waits_are_bounded_and_end_with_their_clients_or_the_server(puppet, spawn):
    server = spawn([*CLI, "serve", puppet().pid, "--listen", "0"], stderr=subprocess.PIPE)
    port = int(re.search(r":(\d+)/", server.stderr.readline())[1])

    def status(seconds):
        try:
            return get(f"http://127.0.0.1:{port}/debug/pprof/heap?seconds={seconds}") and 200
        except urllib.error.HTTPError as error:
            return error.code

    assert {status(bad) for bad in ("0", "-1", "1.5", "x", "3601", "9" * 5000, "%ff")} == {400}
    with contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(17)
        ]
        for client in clients:
            client.sendall(b"GET /debug/pprof/heap?seconds=600 HTTP/1.1\r\nHost: here\r\n\r\n")
        (refused,) = select.select(clients, [], [], 30)[0]
        assert refused.recv(100).startswith(b"HTTP/1.1 503")
        next(client for client in clients if client is not refused).close()
        wait_for(lambda: status(1) == 200)
        os.kill(server.pid, signal.SIGTERM)
        assert server.wait(30) == 0
    assert server.stderr.read() == ""
