"""The manual agrees with the product: its links, its reference, and the shell's completion."""

import re
import shlex

import pytest

from poireau.analysis import blind_spots
from poireau.commands.main import COMMANDS
from tests.support import ROOT, poireau, run
from tools import reference

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def sources(folder, *suffixes):
    files = (path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)
    return "\n".join(path.read_text() for path in files)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in links(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert {ROOT / name for name, _ in links(PAGES[0])} >= set(PAGES[1:])


def test_the_sources_name_only_pages_that_exist():
    text = sources("scripts", ".py") + sources("libpoireau", ".c", ".h")
    assert {ROOT / name for name in re.findall(r"docs/\w+\.md", text)} <= set(PAGES)


def test_the_reference_is_that_of_the_parser():
    assert reference.PAGE.read_text() == reference.remade(), reference.__doc__


def test_the_reference_has_the_settings_that_the_sources_read():
    text = sources("libpoireau", ".c", ".h") + sources("scripts", ".py", ".cjs")
    page = reference.PAGE.read_text()
    assert set(re.findall(r"POIREAU_\w+", page)) == set(re.findall(r'"(POIREAU_\w+)"', text))
    switches = re.findall(r'read_switch\("(\w+)", (true|false)\)', text)
    assert switches
    for name, default in switches:
        assert f"| `{name}` | `{int(default == 'true')}` |" in page


def test_blind_spots_are_in_the_table_that_gives_their_status():
    hiding, partial, *_ = (ROOT / "docs/evidence.md").read_text().split("| Kind |")[1:]
    for table, hides in (hiding, True), (partial, False):
        kinds = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\| `.*?\|", table)))
        assert kinds
        for kind in kinds:
            assert blind_spots.hides_a_process([blind_spots.BlindSpot(kind, "")]) == hides, kind


@pytest.fixture(scope="module")
def completion():
    return poireau("completion").stdout


@pytest.mark.xdist_group("completion")
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("", list(COMMANDS)),
        ("ex", ["explain", "exec"]),
        ("--v", ["--version"]),
        ("run --fail", ["--fail-on-growth", "--fail-above"]),
        ("1234 --att", ["--attach"]),
        ("snapshot 1234 --view ", ["live", "peak", "allocated"]),
        ("probes r", ["remove"]),
        ("report -o ", []),  # so that bash offers files
        ("run -- ls --f", []),
    ],
)
def test_bash_completes(completion, line, offered):
    words = ["poireau", *line.split(" ")]
    script = f"""{completion}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _poireau poireau {shlex.join([words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}"
    """
    assert run(["bash", "-c", script]).stdout.split() == offered
