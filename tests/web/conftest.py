import runpy
import threading

import pytest
from helpers import ROOT

_TIMEOUT_MS = 120_000


@pytest.fixture(scope="session")
def serve_module():
    module = runpy.run_path(ROOT / "export/web/serve.py")
    if not module["LITERT_DIRECTORY"].is_dir():
        pytest.skip("needs `npm ci` in export/web")
    return module


@pytest.fixture(scope="session")
def site_directory(serve_module, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    serve_module["assemble_site"](directory)
    return directory


@pytest.fixture(scope="session")
def site_url(serve_module, site_directory):
    with serve_module["create_server"](site_directory, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def create_page(browser):
    """Returns a function that opens a 1280x800 page with a touch screen. The caller closes it."""

    def create():
        page = browser.new_page(viewport={"width": 1280, "height": 800}, has_touch=True)
        page.set_default_timeout(_TIMEOUT_MS)
        return page

    return create


@pytest.fixture
def page(create_page):
    with create_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []
