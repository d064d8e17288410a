"""The page that `serve` keeps up to date."""

import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.page.pages import box, boxes, focused, texts
from tests.support import CLI

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)


def test_it_follows_the_process_keeps_the_view_and_owns_up_when_stale(page, puppet, spawn, scratch):
    host = puppet(LEDGER_DIR=scratch)
    host.tell("a", 100)
    host.tell("b", 10)
    words = ["serve", host.pid, "--listen", "0", "--cache", "0"]
    server = spawn([*CLI, *words], stderr=subprocess.PIPE)
    page.clock.install()
    page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
    status = page.locator("#live span")
    assert texts(page, "#about p")[:2] == [f"puppet (pid {host.pid})", f"on {os.uname().nodename}"]
    box(page, "leak_a").click()
    page.fill("#search", "puppet.c")
    page.click(".row .opener")
    page.focus("th.bytes button")
    before = boxes(page)

    def is_as_it_was_left():
        assert (boxes(page), page.input_value("#search")) == (before, "puppet.c")
        assert (focused(page), page.locator(".opened .stack").count()) == ("Bytes", 1)

    host.tell("a", 100)
    expect(page.locator("#count")).to_contain_text("191 MiB")
    assert status.inner_text().startswith("Live")
    is_as_it_was_left()

    page.locator(".row .name").select_text()
    host.tell("a", 100)
    page.clock.run_for(10_000)
    assert status.inner_text().startswith("Paused while text is selected")
    assert "191 MiB" in page.inner_text("#count")
    page.evaluate("getSelection().removeAllRanges()")
    page.focus("th.bytes button")

    host.end("kill")
    expect(page.locator("h1")).to_contain_text("was killed or crashed")
    expect(status).to_have_text("Nothing is running; this is the last reading")
    assert "286 MiB" in page.inner_text("#count")
    server.terminate()
    expect(status).to_have_text(re.compile(r"Stale, \d+ s old: the server does not answer"))
    is_as_it_was_left()


@pytest.fixture
def served(page, spawn):
    def open_page(pid, cache="0"):
        words = ["serve", pid, "--listen", "0", "--cache", cache]
        server = spawn([*CLI, *words], stderr=subprocess.PIPE)
        page.clock.install()
        page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
        return page

    return open_page


def test_a_hidden_tab_keeps_the_reading_fresh_and_an_unseen_end_says_so(served, puppet):
    host = puppet()
    host.tell("a", 100)
    page = served(host.pid)
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    host.tell("a", 200)
    with page.expect_response(lambda reply: "286 MiB" in reply.text()):
        page.clock.run_for(2000)
    host.end("kill")
    page.evaluate("delete document.hidden")
    expect(page.locator("section")).to_contain_text(f"(pid {host.pid}) has ended. It was last read")
    assert "286 MiB" in page.inner_text("#count")


def test_the_end_of_a_worker_and_of_the_master_is_told_with_no_ledger_directory(served, puppet):
    master = puppet()
    first, _ = master.tell("child", 1, 100), master.tell("child", 1, 100)
    page = served(master.pid)
    os.kill(first, signal.SIGKILL)
    expect(page.locator("section")).to_contain_text(f"(pid {first}) has ended")
    master.end("kill")
    expect(page.locator("section")).to_contain_text(f"(pid {master.pid}) has ended")
    assert page.inner_text("#live span").startswith("Live")


def test_a_long_cache_is_not_stale_until_its_reading_is_overdue(served, puppet):
    page = served(puppet().pid, cache="10m")
    with page.expect_response(page.url):
        page.clock.run_for(2000)
    page.clock.fast_forward(500_000)
    expect(page.locator("#live span")).to_have_text("Live, read every 10 min")
    page.clock.fast_forward(700_000)
    expect(page.locator("#live span")).to_contain_text("Stale")
