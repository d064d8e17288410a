import re

import pytest

from tests.support import LIBRARY, ROOT, build, run


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_the_image_recipe_fails_to_build_on_musl(flags):
    recipe = (ROOT / "docs/fleet.md").read_text().replace("\\\n", "")
    (check,) = re.findall(r"^RUN (LD_PRELOAD=.*)", recipe, re.MULTILINE)
    check = check.replace("/usr/local/lib/libpoireau.so", str(LIBRARY))
    run(["sh", "-c", check])
    shell = build("systems/nothing.c", *flags, compiler="musl-gcc")
    run([shell])
    assert "not musl" in run(["sh", "-c", check.replace("/bin/sh", str(shell))], status=1).stderr
