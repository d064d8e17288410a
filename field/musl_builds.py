"""Programs built for musl from Debian's source packages, and kept in the cache."""

import shutil
import subprocess
from pathlib import Path

from field import debian
from field.harness import CACHE, building
from tools.support import TrialError

# musl-gcc hides the kernel's headers with glibc's, and leaves out the index that Alpine's gcc adds.
_PRELUDE = """
mkdir -p kernel
ln -sfn /usr/include/linux /usr/include/asm-generic /usr/include/$(uname -m)-linux-gnu/asm kernel/
export CC="musl-gcc -idirafter $PWD/kernel -Wl,--eh-frame-hdr" PKG_CONFIG=false
"""
_FETCH = """
mkdir -p lists/partial
echo "deb-src $1 bookworm main" > sources.list
apt="apt-get -oDir::Etc::SourceList=$PWD/sources.list -oDir::Etc::SourceParts=-
    -oDir::State::Lists=$PWD/lists -oDir::Cache=$PWD -oDebug::NoLocking=true"
$apt update
$apt source --download-only "$2"
mkdir source
tar -xf ./*.orig.tar.?z -C source --strip-components=1
rm -r lists
"""
# CPython's own build of these would add glibc's headers. They are those that its tests need.
_PYTHON_MODULES = """
for module in math:mathmodule _struct select:selectmodule _posixsubprocess _random:_randommodule \\
    _sha512:sha512module _socket:socketmodule binascii array:arraymodule fcntl:fcntlmodule _json \\
    mmap:mmapmodule unicodedata _opcode _contextvars:_contextvarsmodule \\
    _testcapi:_testcapimodule; do
    $CC -w -shared -fPIC -DNDEBUG -I. -IInclude -IInclude/internal "Modules/${module#*:}.c" \\
        -o "$(cat pybuilddir.txt)/${module%:*}.so"
done
"""


def _built(package: str, script: str) -> Path:
    place = CACHE / f"musl-{package}"
    with building(place.name) as log, log.open("a") as output:
        if not (whole := place / ".whole").exists():
            shutil.rmtree(place, ignore_errors=True)
            place.mkdir()
            steps = f"{_FETCH}{_PRELUDE}cd source\n{script}"
            command = ["sh", "-ec", steps, "sh", debian.mirror(), package]
            if subprocess.call(command, cwd=place, stdout=output, stderr=output):
                raise TrialError(f"{package} could not be built for musl; see {log}")
            whole.touch()
    return place / "source"


def cpython() -> Path:
    # As a musl build it would stop, because the compiler beneath says that it is for glibc.
    configure = "./configure OPT=-O0 --build=$(uname -m)-linux-gnu --without-static-libpython"
    return _built("python3.11", f"{configure}\nmake python pybuilddir.txt{_PYTHON_MODULES}")


def redis() -> Path:
    return _built("redis", 'make -C src CC="$CC" MALLOC=libc OPTIMIZATION=-O0 DEBUG= redis-server')
