import shutil

import pytest
from support.browser import chromium
from support.visiting import Visit, build, serving


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    elsewhere = tmp_path_factory.mktemp("built")
    done = build("new/site", cwd=elsewhere)
    assert done.returncode == 0, done.stderr
    return elsewhere / "new/site"


@pytest.fixture(scope="session")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def _long_visit(browser, site):
    with serving(site) as host:
        yield Visit(browser, host.url).loaded(), host


@pytest.fixture
def visit(_long_visit):
    """The loaded page. Whatever a test does with it, it may send no request, even to its own host."""
    visit, host = _long_visit
    visit.page.set_viewport_size({"width": 1000, "height": 700})
    visit.loaded().clear()
    served, asked = len(host.requests), len(visit.requests)
    yield visit
    assert (host.requests[served:], visit.requests[asked:], visit.errors) == ([], [], [])


@pytest.fixture
def host(site):
    with serving(site) as started:
        yield started


@pytest.fixture
def arrive(browser, host):
    """Opens the page afresh, and does not wait for it to load."""
    visits = []

    def arrive(url=host.url):
        visits.append(Visit(browser, url))
        return visits[-1]

    yield arrive
    for each in visits:
        each.context.close()
