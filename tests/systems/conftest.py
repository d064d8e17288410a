import pytest

from field import debian
from tests.support import lacks, need
from tools.support import TrialError


@pytest.fixture(scope="session")
def debian_11():
    need("apt-get")
    try:
        debian.mirror()
    except TrialError:
        lacks("a Debian mirror")
    return debian.unpacked("11", "coreutils", "linux-perf-5.10")
