import os
import shutil
import sys

import pytest

from tests.support import TESTS, build, names, need, poireau, preloaded, profile, run, sites_of

SOURCE = (TESTS / "programs/names.cc").read_text().splitlines()
RUN = ("--period", "16K")


def line_of(comment):
    return next(number for number, line in enumerate(SOURCE, start=1) if comment in line)


def only_tools(directory, *tools):
    for tool in tools:
        (directory / tool).symlink_to(shutil.which(tool))
    return os.environ | {"PATH": str(directory)}


@pytest.mark.parametrize(
    "flags",
    [
        ["-pie"],
        ["-no-pie"],
        ["-pie", "-fuse-ld=lld"],
        ["-no-pie", "-fuse-ld=lld"],
        ["-Wl,--build-id=none"],
    ],
    ids=" ".join,
)
@pytest.mark.parametrize("tool", ["llvm-symbolizer", "addr2line"])
def test_functions_lines_and_inlined_frames(flags, tool, tmp_path):
    need("ld.lld", tool)
    program = build("programs/names.cc", *flags)
    report = profile("run", *RUN, "--", program, env=only_tools(tmp_path, tool, "c++filt"))
    inner, outer = sites_of(report, "shop::Basket<int>::fill()")[0]["frames"][:2]
    assert (inner["line"], inner["inlined"], outer["line"]) == (
        line_of("inner line"),
        True,
        line_of("outer line"),
    )
    assert inner["file"] == str(TESTS / "programs/names.cc")


def test_a_report_leads_with_the_programs_own_frame():
    assert (
        "shop::remember(...) (names.cc:"
        in poireau("run", *RUN, "--top", 20, "--", build("programs/names.cc")).stderr.splitlines()[
            1
        ]
    )


def test_rust_names_are_demangled(tmp_path):
    need("rustc")
    run(["rustc", "-g", "-o", tmp_path / "names", TESTS / "programs/names.rs"])
    assert (
        "> names::store::hoard (names.rs:4)"
        in poireau("run", *RUN, "--", tmp_path / "names").stderr
    )


@pytest.fixture
def stripped(tmp_path):
    """A stripped program that was killed, and its debug file, which is out of sight."""
    program, debug = tmp_path / "puppet", tmp_path / "hidden/puppet.dbg"
    debug.parent.mkdir()
    run(["objcopy", "--only-keep-debug", build("programs/puppet.c", "-O0"), debug])
    run(
        [
            "objcopy",
            "-S",
            f"--add-gnu-debuglink={debug}",
            build("programs/puppet.c", "-O0"),
            program,
        ]
    )
    run([program], -9, input="a 2\nkill\n", env=preloaded(LEDGER_DIR=tmp_path))
    return program, debug


def innermost(directory, *flags, **options):
    return profile("report", directory, *flags, **options)["sites"][0]["frames"][0]


@pytest.mark.parametrize("way", ["debuglink", "directory", "build id", "debuginfod"])
def test_a_separate_debug_file_is_found(stripped, tmp_path, way):
    _, debug = stripped
    unnamed = innermost(tmp_path)
    assert (unnamed["function"], unnamed["module"]) == (None, str(tmp_path / "puppet"))
    identifier, flags, environment = (
        unnamed["build_id"],
        ["--debug-dir", debug.parent],
        dict(os.environ),
    )
    place = {
        "debuglink": tmp_path / ".debug/puppet.dbg",
        "directory": debug,
        "build id": debug.parent / f".build-id/{identifier[:2]}/{identifier[2:]}.debug",
        "debuginfod": tmp_path / f"server/buildid/{identifier}/debuginfo",
    }[way]
    place.parent.mkdir(parents=True, exist_ok=True)
    debug.rename(place)
    if way == "debuginfod":
        need("debuginfod-find")
        environment |= {
            "DEBUGINFOD_URLS": f"file://{tmp_path}/server",
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
        }
    frame = innermost(tmp_path, *flags, env=environment)
    assert (frame["function"], os.path.basename(frame["file"])) == ("leak_a", "puppet.c")


def test_another_build_is_never_used_for_names(stripped, tmp_path):
    program, _ = stripped
    shutil.copy(build("programs/puppet.c", "-O2"), program)
    text = poireau("report", tmp_path).stdout
    assert "> puppet+0x" in text
    assert "No file matches the build" in text


def test_a_deleted_program_resolves_through_proc(puppet, tmp_path):
    host = puppet(program=(program := shutil.copy(build("programs/puppet.c", "-O0"), tmp_path)))
    os.unlink(program)
    host.tell("a", 1)
    assert sites_of(profile("snapshot", host.pid), "leak_a")


def test_a_plugin_replaced_at_the_same_address_keeps_its_own_names(puppet):
    first, second = (
        build("programs/plugin.c", "-shared", "-fPIC", f"-DLEAK={name}") for name in ("one", "two")
    )
    host = puppet()
    host.tell("a", 2)
    # A table that the library maps meanwhile can take the place of the first.
    assert any(host.tell(first) == host.tell(second) for _ in range(5))
    host.tell("hello")
    stacks = [
        names(site["frames"])[:3] for site in sites_of(profile("snapshot", host.pid), "enter")
    ]
    assert sorted(stacks) == [["one", "enter", "call_plugin"], ["two", "enter", "call_plugin"]]


def test_generated_code_is_the_same_site_in_every_run(tmp_path):
    for name in ("old.json", "new.json"):
        poireau(
            "run",
            "--period",
            "1",
            "--view",
            "allocated",
            "-o",
            tmp_path / name,
            "--",
            build("hazards/jit_frames.c"),
        )
    result = profile("diff", tmp_path / "old.json", tmp_path / "new.json", "--fail-on-growth")
    assert any(site["frames"][-1]["module"] == "[generated code]" for site in result["sites"])


def python_extension():
    include = run(
        [sys.executable, "-c", "import sysconfig; print(sysconfig.get_path('include'))"]
    ).stdout
    return build(
        "programs/extension.c", "-shared", "-fPIC", f"-I{include.strip()}", name="extension.so"
    )


def test_a_leak_in_a_python_extension_is_named(seeded):
    script = "import extension as e, time\nfor _ in range(400): e.render_page(); time.sleep(0.005)"
    done = poireau(
        "run", "--top", 20, "--", sys.executable, "-c", script, cwd=python_extension().parent
    )
    named = "1 site is growing: <module> (<string>:2) via render_page (extension.c:5)"
    assert done.stderr.startswith(named)
