import compileall
import contextlib
import os
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


def pytest_configure(config):
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if hasattr(config, "workerinput"):
        return
    # Under PYTHONDONTWRITEBYTECODE, each of the analyzer's many starts would compile it again.
    compileall.compile_dir(config.rootpath / "scripts/poireau", quiet=2)
    for name in list(os.environ):
        if name.startswith("POIREAU_") or name in ("LD_PRELOAD", "DEBUGINFOD_URLS", "NO_COLOR"):
            del os.environ[name]
    os.environ["POIREAU_TEST_BUILD"] = directory = tempfile.mkdtemp(prefix="heap-tests-")
    os.chmod(directory, 0o755)
    config.add_cleanup(lambda: shutil.rmtree(directory))


@pytest.fixture(autouse=True)
def _no_terminal_size(monkeypatch):
    monkeypatch.setenv("COLUMNS", "")


@pytest.fixture
def seeded(monkeypatch):
    """For a test whose result depends on which allocations are sampled."""
    monkeypatch.setenv("POIREAU_SEED", "7")


@pytest.fixture
def scratch():
    """A directory that any user may write to."""
    with tempfile.TemporaryDirectory(dir=os.environ["POIREAU_TEST_BUILD"]) as directory:
        os.chmod(directory, 0o1777)
        yield Path(directory)


@pytest.fixture
def spawn():
    """Starts processes, each in a session of its own, and ends them with their children."""
    started = []

    def start(command, **options):
        options = {"stdin": subprocess.DEVNULL, "text": True} | options
        started.append(subprocess.Popen(list(map(str, command)), start_new_session=True, **options))
        return started[-1]

    yield start
    for process in reversed(started):
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def puppet(spawn):
    from tests.support import PERIOD, Puppet, build, preloaded

    def start(period=PERIOD, program=None, before=(), options=None, **variables):
        command = [*before, program or build("programs/puppet.c", "-O0")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        environment = preloaded(period, **{"SEED": 1} | variables)
        return Puppet(spawn(command, env=environment, **pipes, **options or {}))

    return start


@pytest.fixture
def checkout(scratch):
    """A copy of the product that another user can run, with a library that no other test maps."""
    from tests.support import LIBRARY, ROOT

    shutil.copytree(ROOT / "scripts", scratch / "scripts")
    shutil.copy(LIBRARY, scratch)
    return scratch


@pytest.fixture
def ordinary(checkout):
    """Options that run a command with no privilege, and the command line of the analyzer."""
    from tests.support import NOBODY

    options = (NOBODY if os.geteuid() == 0 else {}) | {"cwd": checkout}
    return options, ["/usr/bin/python3", checkout / "scripts/poireau.py"]
