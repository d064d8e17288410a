"""Makes small profiles, and reads a page as its reader would."""

from poireau.analysis import filters
from poireau.model.estimates import Estimate
from poireau.model.profile import ProcessSummary, Profile, Site
from poireau.model.stacks import Frame
from poireau.units import MIB


def estimate(mebibytes):
    size = round(mebibytes * MIB)
    return Estimate(40, size, size, size - size // 50, size + size // 50, 40)


def site(mebibytes, *frames, **fields):
    """The frames are innermost first, and each may be just a name."""
    frames = tuple(Frame(f, "/src/shop/app.c", 7) if isinstance(f, str) else f for f in frames)
    return Site(frames, estimate(mebibytes), **{"verdict": "steady", "growing": False} | fields)


def leak(mebibytes, *frames):
    return site(mebibytes, *frames, verdict="growing", growing=True, growth_bytes_per_second=MIB)


def profile_of(*sites, **fields):
    whole = estimate(sum(each.estimate.bytes for each in sites) / MIB)
    processes = [ProcessSummary(whole, 77, "shop", "running", observed_seconds=60)]
    sites = sorted(sites, key=lambda each: -each.estimate.bytes)
    return filters.with_findings(Profile(whole, sites=sites, **{"processes": processes} | fields))


def shop():
    return profile_of(
        site(90, "table", "start", "main"),
        leak(30, "xmalloc", "lose_reply", "handle", "main"),
        site(20, "xmalloc", "cache", "handle", "main"),
        site(10, "xmalloc", "cache", "start", "main"),
    )


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def boxes(page):
    return texts(page, "#flame div")


def box(page, name):
    return page.locator("#flame").get_by_text(name, exact=True).first


def rows(page):
    return [text.removesuffix(" (app.c:7)") for text in texts(page, ".row .name")]


def focused(page):
    return page.evaluate("document.activeElement.textContent")


def style(locator, name):
    return locator.evaluate("(each, name) => getComputedStyle(each)[name]", name)
