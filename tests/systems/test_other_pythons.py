"""A Python that was built for an old C library, as conda-forge's are, lacks the newer calls."""

import re

from tests.support import ROOT

# What Debian's 3.11 has, and conda-forge's 3.10 to 3.15 do not all have.
LACKING = re.compile(
    r"\bos\.(memfd_create|MFD_\w+|pidfd_open|P_PIDFD|RWF_\w+|copy_file_range|login_tty)\b"
    r"|\bfcntl\.F_\w*SEAL|\bmmap\.(MADV_FREE|MAP_STACK)|\bselect\.EPOLLEXCLUSIVE"
    r"|\bsignal\.(pidfd_send_signal|SIGSTKFLT)"
)


def test_the_analyzer_uses_none_of_them():
    assert LACKING.search("open(os.memfd_create('name'))")
    sources = (ROOT / "scripts").rglob("*.py")
    assert {path: found[0] for path in sources if (found := LACKING.search(path.read_text()))} == {}
