import pytest

from poireau.analysis import blame
from poireau.model.stacks import Frame

PACKAGES = "/srv/venv/lib/python3.12/site-packages"
EVALUATOR = Frame("_PyEval_EvalFrameDefault", module="/usr/bin/uwsgi", address=1)


@pytest.mark.parametrize(
    ("language", "files", "expected"),
    [
        ("python", ["/usr/lib/python3.12/copy.py", f"{PACKAGES}/a.py", "/srv/b.py", "c.py"], 2),
        ("python", ["<frozen os>", f"{PACKAGES}/app.py", "/srv/venv/bin/gunicorn"], 1),
        ("python", ["<string>", "/srv/models.py"], 1),
        ("python", ["/usr/lib64/python3.9/copy.py", "<string>"], 1),
        ("ruby", [None, "/var/lib/gems/3.1.0/gems/rack/a.rb", "/srv/lib/a.rb"], 2),
        ("php", ["/srv/vendor/twig/a.php", "/srv/index.php"], 1),
    ],
)
def test_the_lead_is_the_innermost_of_the_users_own(language, files, expected):
    frames = (Frame("grow"), *(Frame("<module>", file, 1, language=language) for file in files))
    assert blame.lead(frames) == 1 + expected


def test_a_java_class_is_judged_by_its_package():
    names = "java.util.zip.Deflater.<init>", "io.netty.Codec.encode", "[unknown]", "shop.Cart.save"
    assert blame.lead(tuple(Frame(name, "A.java", 1, language="java") for name in names)) == 3


def test_a_shaded_package_is_not_the_users_own():
    names = "com.github.app.Request.body", "app.jakarta.servlet.Servlet.service", "a.javax.B.run"
    assert blame.lead(tuple(Frame(name, "A.java", 1, language="java") for name in names)) == 0


def test_an_extension_is_named_beside_the_line_and_the_interpreter_is_not():
    line = Frame("load", "/srv/app.py", 7, language="python")
    inner = EVALUATOR._replace(function="list_resize")
    parser = Frame("parse", module=f"{PACKAGES}/lxml/etree.so", address=1)
    assert blame.title((inner, parser, EVALUATOR, line)) == "load (app.py:7) via parse"
    assert blame.title((inner, EVALUATOR, line)) == "load (app.py:7)"
