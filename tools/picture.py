"""Remakes docs/page.png from the leak in demo/server.c.

After `./make.sh test`, which installs the browser: .venv/bin/python -m tools.picture
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tools.browser import chromium

ROOT = Path(__file__).resolve().parents[1]
SECONDS, WIDTH = 25, 1160

with tempfile.TemporaryDirectory() as folder:
    server, report = Path(folder, "server"), Path(folder, "heap.html")
    subprocess.run(["cc", "-g", ROOT / "demo/server.c", "-o", server], check=True)
    settings = {"LD_PRELOAD": str(ROOT / "libpoireau.so"), "POIREAU_SAMPLE_PERIOD_BYTES": "auto"}
    with subprocess.Popen([server], env=os.environ | settings) as host:
        time.sleep(SECONDS)
        snapshot = ["snapshot", str(host.pid), "-o", str(report)]
        subprocess.run([sys.executable, ROOT / "scripts/poireau.py", *snapshot], check=True)
        host.terminate()
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        page.goto(report.as_uri())
        bottom = page.locator("#sites").evaluate("table => table.getBoundingClientRect().bottom")
        page.set_viewport_size({"width": WIDTH, "height": round(bottom) + 12})
        page.screenshot(path=ROOT / "docs/page.png")
