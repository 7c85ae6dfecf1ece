import shutil

import numpy as np
import pytest

from rmtsweep.report.build import write_report
from tests.support import sweep

LABELS = ["<img src=x onerror=alert(1)>", r"_$\bad{$"]
MESSAGE = "</td><script>alert('&amp;')</script>"


@pytest.fixture
def tab():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        yield browser.new_page(offline=True)
        browser.close()


def test_the_page_stands_alone_and_shows_markup_as_text(tmp_path, tab):
    def broken(x):
        raise ValueError(MESSAGE)

    labels = np.array([*LABELS, "c"] * 10)
    np.savez(tmp_path / "data.npz", X=np.random.default_rng(0).standard_normal((30, 5)), y=labels)
    classes = [f"{label}+c" for label in LABELS]
    with pytest.warns(UserWarning, match="failed"):
        sweep(
            tmp_path / "<b>.zarr",
            data={"name": "file", "path": tmp_path / "data.npz"},
            grid={"n": 12, "classes": classes},
            repeats=2,
            measures=["clustering", "eigenvectors", broken],
        )
    written = write_report(str(tmp_path / "<b>.zarr"))
    alone = tmp_path / "alone.html"
    shutil.copy(written, alone)

    problems, requests = [], []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        tab.on(event, lambda what: problems.append(str(what)))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(alone.as_uri())

    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    widths = tab.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == tab.locator("figure").count() >= 2
    assert min(widths) > 500
    assert tab.locator("script, b").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    text = tab.inner_text("body")
    assert all(words in text for words in [*classes, MESSAGE, "<b>.zarr"])
    for link in tab.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        assert tab.locator(f"[id='{link[1:]}']").count() if link[0] == "#" else (written.parent / link).is_file(), link
