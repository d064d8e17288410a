from tests.support import ROOT

LAYERS = ("base", "sampling", "heap", "stacks", "ledger", "core", "hooks")


def library_sources(*layers):
    """For a test program, which has libc's memcpy."""
    found = (path for layer in layers for path in (ROOT / "libpoireau" / layer).rglob("*.c"))
    return sorted(path for path in found if path.name != "bytes.c")
