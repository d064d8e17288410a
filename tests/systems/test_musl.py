"""The library that glibc's hosts use, in musl's."""

import re

import pytest

from tests.support import LIBRARY, ROOT, build, run


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["-static"], 1)])
def test_the_image_recipe_passes_only_where_the_library_loads(flags, status):
    recipe = (ROOT / "docs/fleet.md").read_text().replace("\\\n", "")
    (check,) = re.findall(r"^RUN (LD_PRELOAD=.*)", recipe, re.MULTILINE)
    check = check.replace("/usr/local/lib/libpoireau.so", str(LIBRARY))
    run(["sh", "-c", check])
    shell = build("systems/loaded.c", *flags, compiler="musl-gcc")
    run(["sh", "-c", check.replace("/bin/sh", str(shell))], status=status)
