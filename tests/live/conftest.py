import shutil
from pathlib import Path

import pytest

from tests.live.watching import need_perf
from tests.support import LIBRARY


@pytest.fixture
def library(scratch):
    """A copy that only this test's processes map, so that no other is traced."""
    need_perf()
    return Path(shutil.copy(LIBRARY, scratch))
