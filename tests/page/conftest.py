import pytest

from poireau.model.profile import Profile
from poireau.render.html import profile_page
from tests.support import need
from tools.browser import chromium


@pytest.fixture(scope="package")
def browser():
    need("chromium")
    with chromium() as started:
        yield started.new_context(viewport={"width": 1280, "height": 900})


@pytest.fixture
def page(browser):
    """Fails the test if a script goes wrong."""
    page, surprises = browser.new_page(), []
    for name in ("pageerror", "dialog"):
        page.on(name, surprises.append)
    yield page
    page.close()
    assert surprises == []


@pytest.fixture
def show(page, tmp_path):
    """Opens a profile, or a page's text. It may log nothing, and fetch nothing."""
    surprises, paths = [], []
    page.on("console", surprises.append)
    page.on("request", lambda request: request.url in paths or surprises.append(request))

    def load(content):
        path = tmp_path / f"{len(paths)}.html"
        is_profile = isinstance(content, Profile)
        path.write_bytes(profile_page.render(content) if is_profile else content.encode())
        paths.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield load
    assert surprises == []
