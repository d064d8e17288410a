import re

from tests.support import ROOT

LAYERS = [
    "messages",
    "units",
    "model",
    "system",
    "sources",
    "symbols",
    "render",
    "replay",
    "session",
    "commands",
]


def test_each_package_imports_only_from_those_before_it():
    for path in (ROOT / "scripts/poireau").glob("*/*.py"):
        imported = set(re.findall(r"from poireau\.(\w+)", path.read_text()))
        assert imported <= set(LAYERS[: LAYERS.index(path.parent.name) + 1]), path
