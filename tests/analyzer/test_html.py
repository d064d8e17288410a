"""The page, in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.analyzer.test_perf_text import event
from tests.analyzer.test_reports import recording
from tests.support import need, poireau

pytestmark = pytest.mark.xdist_group("browser")
HOSTILE = "</script><img onerror=alert(1) src=x>"


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-quic",
            ],
            chromium_sandbox=False if os.geteuid() == 0 else None,
        )


@pytest.fixture
def show(browser, tmp_path):
    page, path, surprises = browser.new_page(), tmp_path / "heap.html", []
    for name in ("console", "pageerror", "dialog"):
        page.on(name, surprises.append)
    page.on("request", lambda request: request.url == path.as_uri() or surprises.append(request))

    def load(text):
        poireau("-o", path, input=text)
        page.goto(path.as_uri())
        return page

    yield load
    assert surprises == []


def boxes(page):
    return page.locator("#flame div").all_text_contents()


def test_zoom_search_invert_and_sort(show):
    page = show(recording())
    assert page.inner_text("h1").startswith("1 site is growing: lose_reply")
    assert page.locator("svg.ages").count() == 2
    page.locator("#flame div", has_text="lose_reply").click()
    assert boxes(page) == ["main", "all", "lose_reply", "xmalloc"]
    page.click("#reset")
    assert "table" in boxes(page)
    page.fill("#search", "LOSE")
    assert page.locator("#flame .match").all_text_contents() == ["lose_reply"]
    assert page.locator("#sites tbody tr").count() == 1
    page.fill("#search", "")
    page.check("#invert")
    assert boxes(page)[:2] == ["all", "xmalloc"]
    page.get_by_role("button", name="Growth").click()
    assert page.locator("#sites summary").first.inner_text().startswith("lose_reply")


def test_a_hostile_name_is_shown_as_text(show):
    page = show(recording(leak=HOSTILE))
    page.locator("#sites summary").last.click()
    assert HOSTILE in page.inner_text("h1")
    assert HOSTILE in boxes(page)
    assert HOSTILE in page.inner_text("#sites .stack")
    assert page.locator("img").count() == 0


def test_ten_thousand_sites_make_a_small_page(show):
    page = show(
        "".join(
            event("malloc", n + 1, n, 10**9, frames=[f"f{n}", f"g{n % 99}", "main"])
            for n in range(10_000)
        )
    )
    assert page.locator("*").count() < 2000
    page.fill("#search", "f9999")
    assert page.locator("#sites summary").all_text_contents() == ["f9999 (demo)"]
