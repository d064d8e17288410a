"""The flame graph, the search and the table."""

import pytest

from poireau.model.profile import Finding, Level, ProcessSummary
from poireau.model.stacks import Frame
from tests.page.pages import (
    box,
    boxes,
    estimate,
    focused,
    leak,
    profile_of,
    rows,
    shop,
    site,
    style,
    texts,
)

pytestmark = pytest.mark.xdist_group("browser")
TEMPLATE = "shop::RepositoryCacheOfRecentlyUsedRecords<shop::{}RecordWithALongName>::remember(int)"


def test_a_click_zooms_and_narrows_the_table(show):
    page = show(shop())
    assert rows(page) == ["lose_reply", "table", "cache"]
    box(page, "handle").click()
    assert boxes(page) == ["all", "main", "handle", "lose_reply", "cache", "xmalloc", "xmalloc"]
    assert rows(page) == ["lose_reply", "cache"]
    assert texts(page, ".row .badge") == ["1 of 2 stacks"]
    count = "2 of 4 stacks through handle, in 2 findings: 50 MiB, or 33.3%."
    assert page.inner_text("#count") == count
    page.click("#reset")
    assert len(rows(page)) == 3


def test_the_view_is_in_the_url_and_back_undoes_each_step(show):
    page = show(shop())
    page.check("#invert")
    box(page, "xmalloc").click()
    page.locator("#search").press_sequentially("LOSE")
    for step in (lambda: None, page.reload):
        step()
        assert boxes(page)[:3] == ["all", "xmalloc", "lose_reply"]
        assert texts(page, "#flame .match") == rows(page) == ["lose_reply"]
        assert (page.input_value("#search"), page.is_checked("#invert")) == ("LOSE", True)
    page.go_back()
    assert (page.input_value("#search"), rows(page)) == ("", ["lose_reply", "cache"])
    page.go_back()
    assert boxes(page)[:3] == ["all", "table", "xmalloc"]
    page.go_back()
    assert boxes(page)[:2] == ["all", "main"]
    page.goto(page.url + "#zoom=gone&sort=odd&tab=none")
    assert page.inner_text("#count").startswith("The frame that was zoomed into is not in this")


def test_the_flame_graph_works_by_keyboard(show):
    page = show(shop())
    page.keyboard.press("/")
    for key in ("Tab", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert (focused(page), rows(page)) == ("handle", ["lose_reply", "cache"])
    page.keyboard.press("ArrowDown")
    status = "30 MiB, 20.0%, 30 MiB growing: lose_reply (/src/shop/app.c:7)"
    assert page.text_content("#status") == status
    page.keyboard.press("Escape")
    assert (focused(page), len(rows(page))) == ("lose_reply", 3)


def test_sorting_keeps_the_focus_and_the_opened_rows(show):
    page = show(shop())
    page.get_by_role("button", name="Show its stack").click()
    assert texts(page, ".stack .lead") == ["lose_reply (app.c:7)"]
    page.get_by_role("button", name="Look at").focus()
    for order in (["cache", "lose_reply", "table"], ["table", "lose_reply", "cache"]):
        page.keyboard.press("Enter")
        assert (rows(page), focused(page)) == (order, "Look at")
        assert texts(page, ".stack .lead") == ["lose_reply (app.c:7)"]


def test_instances_of_a_template_stay_apart_and_are_found_by_their_argument(show):
    customer, stock = TEMPLATE.format("Customer"), TEMPLATE.format("Stock")
    page = show(profile_of(leak(34, customer, "main"), site(50, stock, "main")))
    short = "shop::RepositoryCacheOfRecentlyUsedRecords<...>::remember(int) [{}RecordWithALongName]"
    assert boxes(page)[2:] == [short.format("Stock"), short.format("Customer")]
    assert short.format("Customer") in page.inner_text(".strong")
    for query in ("<shop::customerRecord", customer):
        page.fill("#search", query)
        assert page.inner_text("#count").startswith("1 of 2 stacks matches, in 1 finding: 34 MiB")
    page.check("#whole")
    assert rows(page) == [f"{customer} (/src/shop/app.c:7)"]
    page.fill("#search", "/src/shop/")
    assert len(rows(page)) == 2


def namesakes():
    """Three findings at one line, as when a wrapper's callers are judged apart."""
    python = Frame("load", "/app/shop.py", 12, language="python")
    native = Frame("inflate", module="/lib/libz.so.1")
    profile = profile_of(
        site(40, "append", "render", "web", "main"),
        site(30, "append", "render", "cron", "main"),
        site(20, "append", "log", "main"),
        site(10, native, python),
    )
    profile.findings = [
        Finding(each.estimate, lead=each.frames[n == 3], native=[None, native][n == 3], sites=(n,))
        for n, each in enumerate(profile.sites)
    ]
    return profile


def test_no_two_rows_read_the_same_and_each_is_found_by_its_own_label(show):
    page = show(namesakes())
    assert texts(page, ".row .caller")[:3] == [
        "from render (app.c:7) < web (app.c:7)",
        "from render (app.c:7) < cron (app.c:7)",
        "from log (app.c:7)",
    ]
    assert rows(page)[3] == "load (shop.py:12) via inflate (libz.so.1)"
    assert texts(page, "#flame .language") == ["load (shop.py)"]
    for label in page.locator(".row .label").all_inner_texts():
        page.fill("#search", label)
        assert page.locator(".row .label").all_inner_texts() == [label]


def test_a_large_report_is_grouped_and_says_what_it_cuts(show):
    sites = [site(1, f"f{n % 500}", f"g{n}", "main") for n in range(10_000)]
    profile = profile_of(leak(900, *(f"level{n}" for n in range(30))), *sites)
    profile.sites[0].cut = True
    profile.processes += [ProcessSummary(estimate(1), pid) for pid in range(100, 400)]
    page = show(profile)
    assert page.evaluate("document.querySelectorAll('*').length") < 3000
    assert boxes(page)[:4] == ["all", "main", "[outer frames cut]", "10,000 more"]
    assert texts(page, ".row .badge")[:2] == ["cut", "20 stacks"]
    assert page.inner_text("#rest").startswith("Showing 50 of 501 findings; the others come to 8.8")
    assert page.inner_text("#processes p") == "Showing the 200 largest of 301 processes."
    assert page.inner_text("#status").startswith("Scroll for all 32 levels.")
    page.click(".row")
    page.get_by_role("button", name="Show 18 more frames").click()
    assert texts(page, ".stack li")[-1] == "[outer frames cut]"
    page.click("#rest button")
    assert len(rows(page)) == 250
    page.fill("#search", "f499")
    assert page.inner_text("#count").startswith("20 of 10,001 stacks match, in 1 finding: 20 MiB")
    page.click(".row")
    assert texts(page, ".entry .caller")[:2] == ["from g499 (app.c:7)", "from g999 (app.c:7)"]
    assert "Showing 10 of 20 stacks" in page.text_content(".opened")


def test_a_leak_of_mappings_opens_on_its_own_tab(show):
    profile = profile_of(site(5, "table", "main"), mappings=[leak(300, "map_segment", "main")])
    [mapping] = profile.mappings
    found = Finding(mapping.estimate, "mapping", mapping.frames[0], growing=True, stacks=(0,))
    profile.findings.insert(0, found)
    page = show(profile)
    assert rows(page) == ["map_segment"]
    assert texts(page, "#tabs button") == ["Mappings (1 growing)", "Heap"]
    page.get_by_role("button", name="Heap").click()
    assert rows(page) == ["table"]


def test_names_keep_their_room_in_a_narrow_window(show):
    page = show(profile_of(leak(34, TEMPLATE.format("Customer"), "main"), site(5, "table")))
    page.click(".row")
    for width in (800, 400):
        page.set_viewport_size({"width": width, "height": 900})
        name = page.locator(".row .name").first
        assert float(style(name, "width").removesuffix("px")) > 300
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_narrowed_row_shows_and_sorts_by_the_bytes_that_are_left(show):
    page = show(
        profile_of(
            site(90, "cache", "start", "main"),
            site(5, "cache", "handle", "main"),
            site(20, "table", "handle", "main"),
        )
    )
    assert rows(page) == ["cache", "table"]
    page.fill("#search", "handle")
    assert rows(page) == ["table", "cache"]
    assert texts(page, ".row .bytes")[1] == "5.0 MiBof 95 MiB"
    for order in (["table", "cache"], ["cache", "table"]):
        page.click("th.bytes button")
        assert rows(page) == order


def test_invert_keeps_the_zoom(show):
    page = show(shop())
    box(page, "handle").click()
    zoomed = boxes(page)
    page.check("#invert")
    assert boxes(page)[:4] == ["all through handle", "xmalloc", "lose_reply", "cache"]
    assert page.inner_text("#count").endswith("through handle, in 2 findings: 50 MiB, or 33.3%.")
    page.uncheck("#invert")
    assert boxes(page) == zoomed
    page.check("#invert")
    page.click("#reset")
    assert (boxes(page)[0], len(rows(page))) == ("all", 3)


def test_a_deep_zoom_opens_in_sight(show):
    page = show(profile_of(leak(9, *(f"level{n}" for n in range(80)))))
    box(page, "level30").click()
    page.reload()
    graph, frame = page.locator("#flame").bounding_box(), box(page, "level30").bounding_box()
    assert 0 < frame["y"] - graph["y"] < graph["height"] / 2


def test_the_keyboard_goes_on_from_the_first_of_what_show_more_adds(show):
    deep = [site(9, "grow", f"via{n}", *(f"level{k}" for k in range(20))) for n in range(12)]
    page = show(profile_of(*deep, *(site(1, f"f{n:02}") for n in range(55))))
    page.click(".row")

    def after(button):
        page.locator(button).press("Enter")
        return page.evaluate("document.activeElement.closest('li, .entry, .row').textContent")

    assert after(".stack button").startswith("level11")
    assert after(".inside > div > p button").startswith("#11 ")
    assert after("#rest button").startswith("f49")


def test_a_long_name_is_cut_before_its_file_and_line(show):
    profile = profile_of(leak(9, "very_long_name_" * 40, "main"))
    profile.findings[0].history = (Level(9, 0), Level(0, 9))
    page = show(profile)
    page.set_viewport_size({"width": 500, "height": 900})

    def is_whole_inside(outer):
        place, frame = page.locator(outer).get_by_text("app.c:7)").last, page.locator(outer)
        inner, around = place.bounding_box(), frame.bounding_box()
        return place.evaluate("each => each.scrollWidth <= each.clientWidth + 1") and all(
            inner[at] + inner[size] <= around[at] + around[size] + 1
            for at, size in (("x", "width"), ("y", "height"))
        )

    page.locator("#flame div").last.hover()
    assert is_whole_inside("#status")
    page.locator(".plot").hover(position={"x": 300, "y": 100})
    assert is_whole_inside(".tip")
