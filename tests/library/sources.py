from tests.support import ROOT

SOURCES = ROOT / "libpoireau"
# What libpoireau.so is made of. A walk and the runtimes that give it frames call each other.
LAYERS = {
    "base": ["base/*", "libc/*"],
    "sampling": ["sampling/*"],
    "heap": ["heap/*"],
    "stacks": [
        "stacks/*",
        "runtimes/*.[ch]",
        "runtimes/cpython/cpython*",
        "runtimes/v8/v8.*",
        "runtimes/go/*",
    ],
    "ledger": ["ledger/*"],
    "core": ["core/*"],
    "preload": ["runtimes/cpython/python_objects.*", "frontends/preload/*"],
}


def files_of(layer):
    return sorted(path for pattern in LAYERS[layer] for path in SOURCES.glob(pattern))


def library_sources(*layers):
    """For a test program, which has libc's memcpy."""
    found = (path for layer in layers for path in files_of(layer) if path.suffix == ".c")
    return sorted(path for path in found if path.name != "bytes.c")
