"""The contracts in pyproject.toml hold, and each can be broken."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, run

LINT = [Path(sys.executable).with_name("lint-imports"), "--config", ROOT / "pyproject.toml"]


def test_the_imports_keep_to_their_contracts():
    assert " 0 broken" in run([*LINT, "--no-cache"], cwd=ROOT / "scripts").stdout


@pytest.mark.parametrize(
    ("module", "imported"),
    [
        ("sources/ledger/reader.py", "poireau.model.store"),
        ("sources/perf/text.py", "poireau.model.process"),
        ("sources/files/saved.py", "poireau.session.config"),
        ("session/follow/follower.py", "argparse"),
    ],
)
def test_a_wrong_import_is_caught(module, imported, tmp_path):
    shutil.copytree(ROOT / "scripts/poireau", tmp_path / "poireau")
    with open(tmp_path / "poireau" / module, "a") as file:
        file.write(f"import {imported}\n")
    assert f"-> {imported}" in run([*LINT, "--no-cache"], status=1, cwd=tmp_path).stdout
