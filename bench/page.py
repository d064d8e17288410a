"""How long a large report takes to write as a page, and to use in Chromium."""

import os
import random
from collections.abc import Callable
from functools import partial

from bench import harness
from bench.harness import Plan, spread, table, target, targets
from tools.support import CLI

_SITES, _DEPTH = 10_000, 24
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def _recording() -> str:
    """A call tree of long C++ names, with a few large sites and many small ones."""
    generator = random.Random(1)
    with open(path := harness.scratch("sites.txt"), "w") as file:
        for site in range(_SITES):
            calls = [site % 2500, *(site * 2**level // 2**14 for level in range(14, 0, -1))]
            calls += [0] * (_DEPTH - len(calls))
            stack = "".join(
                f"\t    1139 shop::Layer{level}<std::vector<shop::Record{call % 7}, "
                f"std::allocator<shop::Record> > >::step_{call}(shop::Request const&)+0x1d "
                "(/opt/shop/bin/shop)\n"
                for level, call in enumerate(calls)
            )
            size = round(2**19 * generator.paretovariate(1.2))
            file.write(
                f"shop 41/41 [001] {100 + site / 10:.6f}: sdt_libpoireau:malloc: (7f5a9c0018cb) "
                f"arg1={site + 1} arg2={2**40 + 64 * site} arg3={size} arg4=524288\n{stack}\n"
            )
    return path


def large_report(plan: Plan) -> None:
    from tools.browser import chromium  # which only this section needs

    saved, page_path = harness.scratch("sites.json"), harness.scratch("sites.html")
    harness.run([*CLI, _recording(), "-o", saved])
    writing = harness.run([*CLI, saved, "-o", page_path]).cpu
    runs: dict[str, list[float]] = {}
    with chromium() as browser:
        for _ in range(plan.rounds or 5):
            page = browser.new_page()
            steps: dict[str, Callable[[], object]] = {
                "open": partial(page.goto, f"file://{page_path}"),
                "search": partial(page.fill, "#search", "step_7"),
                "invert": partial(page.check, "#invert"),
                "sort": partial(page.click, "th.name button"),
            }
            for name, step in steps.items():
                seconds = harness.seconds(step) + harness.seconds(partial(page.evaluate, _PAINTED))
                runs.setdefault(name, []).append(seconds)
            if f"of {_SITES:,} stacks match" not in page.inner_text("#count"):
                raise SystemExit("the page does not show every site")
            page.close()
    mebibytes = os.path.getsize(page_path) / 2**20
    print(f"\nThe page has {mebibytes:.1f} MiB, written from JSON in {writing:.1f} s of CPU.")
    rows = [[name, spread(seconds)] for name, seconds in runs.items()]
    table(f"A page of {_SITES:,} sites", ["until painted", "seconds"], rows)
    targets([target("seconds to open", runs["open"], 2, 2)])
