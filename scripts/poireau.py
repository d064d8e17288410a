#!/usr/bin/env python3
"""Runs the analyzer from a checkout, with nothing activated."""

import site
import sys
from pathlib import Path

from poireau.commands.main import main

version = f"python{sys.version_info.major}.{sys.version_info.minor}"
site.addsitedir(str(Path(__file__).resolve().parents[1] / ".venv/lib" / version / "site-packages"))
sys.exit(main())
