"""The contracts in pyproject.toml hold, and each can be broken."""

import ast
import re
import shutil
import sys
from pathlib import Path

import pytest

from poireau import allocators, runtimes
from tests.support import ROOT, run

LINT = [Path(sys.executable).with_name("lint-imports"), "--config", ROOT / "pyproject.toml"]
PACKAGE = ROOT / "scripts/poireau"
# These two are also plain words: the verb, and a vertex of a graph.
WORDS = {"go": r"(?<![.!?] )(?<!^)\bGo\b|golang", "node": r"\bNode\b|nodejs|libnode|node::"}
NAMES = re.compile(
    "|".join(
        [WORDS.get(each.name, f"(?i:{each.name})") for each in (*runtimes.ALL, *allocators.ALL)]
        + [r"(?i:\bv8|jvm)"]
    )
)


def names_in(source):
    """The runtimes and allocators that code names, in identifiers, imports and text."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        for _, value in ast.iter_fields(node) if id(node) not in docstrings else ():
            if isinstance(value, str):
                yield from NAMES.findall(value)
                yield from re.findall(r"^poireau\.runtimes\.(?!base|settings)\w+", value)


def test_only_its_own_module_names_a_runtime_or_an_allocator():
    found = {
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.rglob("*.py")
        if path.relative_to(PACKAGE).parts[0] not in ("runtimes", "allocators")
        for name in names_in(path.read_text())
        # Attaching calls the C library's loader, whichever allocator is in use.
        if (path.parent.name, name.lower()) != ("attach", "glibc")
    }
    assert not found


@pytest.mark.parametrize(
    "source",
    ["has_python = 1", "x = 'libjvm.so'", "from poireau.runtimes.go import a", "b = a.glibc"],
)
def test_a_name_is_caught(source):
    assert list(names_in(source))


def test_the_imports_keep_to_their_contracts():
    assert " 0 broken" in run([*LINT, "--no-cache"], cwd=ROOT / "scripts").stdout


@pytest.mark.parametrize(
    ("module", "imported"),
    [
        ("sources/ledger/reader.py", "poireau.model.store"),
        ("sources/perf/text.py", "poireau.model.process"),
        ("sources/files/saved.py", "poireau.session.config"),
        ("session/follow/follower.py", "argparse"),
        ("analysis/findings.py", "poireau.target.procfs"),
    ],
)
def test_a_wrong_import_is_caught(module, imported, tmp_path):
    shutil.copytree(ROOT / "scripts/poireau", tmp_path / "poireau")
    with open(tmp_path / "poireau" / module, "a") as file:
        file.write(f"import {imported}\n")
    assert f"-> {imported}" in run([*LINT, "--no-cache"], status=1, cwd=tmp_path).stdout
