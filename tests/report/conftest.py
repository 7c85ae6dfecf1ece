import shutil

import pytest

from tests.report.drivers import Chromium, Firefox


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def driver(request, tmp_path_factory):
    if request.param == "chromium":
        yield Chromium(request.getfixturevalue("browser"))
        return
    marionette = pytest.importorskip("marionette_driver.marionette", reason="needs marionette-driver")
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("needs Firefox on PATH")
    folder, downloads = tmp_path_factory.mktemp("firefox"), tmp_path_factory.mktemp("downloads")
    preferences = {
        "network.dns.disabled": True,
        "browser.download.dir": str(downloads),
        "browser.download.folderList": 2,
        "browser.download.alwaysOpenPanel": False,
        "browser.download.viewableInternally.enabledTypes": "",
    }
    client = marionette.Marionette(
        bin=program, port=0, headless=True, prefs=preferences, workspace=str(folder), gecko_log=str(folder / "log")
    )
    try:
        client.start_session()
        yield Firefox(client, downloads)
    finally:
        client.cleanup()
