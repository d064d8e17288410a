import pytest

from field import debian
from field.harness import FieldError
from tests.support import lacks, need


@pytest.fixture(scope="session")
def debian_11():
    need("apt-get")
    try:
        debian.mirror()
    except FieldError:
        lacks("a Debian mirror")
    return debian.unpacked("11", "coreutils", "linux-perf-5.10")
