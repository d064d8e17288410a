"""Playwright cannot drive a distribution's Firefox, so the page is given a script that reports."""

import json
import os
import re

from poireau.model.profile import HeapLevel
from poireau.render.html import profile_page
from tests.page.pages import shop
from tests.support import need, need_root, run

SETTINGS = 'user_pref("browser.dom.window.dump.enabled", true);\n'
VISIT = b"""<script>
const all = (selector) => [...document.querySelectorAll(selector)];
all("#flame div").find((box) => box.textContent === "handle").click();
document.querySelector(".row").click();
const seen = Object.fromEntries([".row .name", ".stack .lead", ".size"].map(
  (selector) => [selector, all(selector).map((each) => each.textContent)]));
seen.isWide = all("#flame div")[3].offsetWidth > 300;
seen.isInUrl = location.hash.startsWith("#zoom=");
dump(`seen ${JSON.stringify(seen)}\\n`);
</script></body>"""


def test_it_draws_and_answers_clicks_in_firefox(tmp_path):
    need("firefox-esr", "unshare")
    need_root()
    profile = shop()
    profile.levels = [HeapLevel(60 - n, n << 20, n << 20) for n in range(60)]
    (page := tmp_path / "heap.html").write_bytes(
        profile_page.render(profile).replace(b"</body>", VISIT)
    )
    (tmp_path / "user.js").write_text(SETTINGS)
    firefox = ["firefox-esr", "--headless", "--no-remote", "--profile", tmp_path]
    offline = ["unshare", "--net", *firefox, "--screenshot", tmp_path / "page.png", page.as_uri()]
    output = run(offline, env=os.environ | {"HOME": str(tmp_path)}, timeout=200).stdout
    assert json.loads(re.search("seen (.*)", output)[1]) == {
        ".row .name": ["lose_reply (app.c:7)", "cache (app.c:7)"],
        ".stack .lead": ["lose_reply (app.c:7)"],
        ".size": ["0", "20 MiB", "40 MiB", "60 MiB"],
        "isWide": True,
        "isInUrl": True,
    }
