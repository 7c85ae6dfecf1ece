"""A report in a real browser, as a co-author who was sent only the page has it."""

import shutil
from contextlib import contextmanager


@contextmanager
def opened(browser, page, folder, width=1280):
    """Nothing may be logged, and nothing asked for, while the tab is in use."""
    alone = shutil.copy(page, folder / "alone.html")
    tab = browser.new_page(offline=True, viewport={"width": width, "height": 900})
    problems, requests = [], []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        tab.on(event, lambda what: problems.append(str(what)))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(alone.as_uri(), timeout=120_000)
    yield tab
    tab.close()
    assert not problems, problems
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [alone.as_uri()]


def traces(tab, plot, **wanted):
    """What a plot draws, of the traces that have these properties."""
    drawn = tab.evaluate("id => document.getElementById(id).data", plot)
    return [trace for trace in drawn if wanted.items() <= trace.items()]


def click_point(tab, name, index):
    """With the mouse, on a marker of the curve of this name."""
    tab.locator("#curves").scroll_into_view_if_needed()
    place = tab.evaluate(
        """([name, index]) => {
            const drawn = [...document.querySelectorAll("#curves .trace")];
            const curve = drawn.find(one => one.__data__[0].trace.name === name);
            const box = curve.querySelectorAll(".point")[index].getBoundingClientRect();
            return [box.x + box.width / 2, box.y + box.height / 2];
        }""",
        [name, index],
    )
    tab.mouse.move(*place)
    tab.wait_for_selector("#curves .hovertext", state="attached")
    tab.mouse.click(*place)


def numbers(tab):
    """The picked point's table: the texts beside each variable."""
    rows = tab.evaluate("[...document.querySelectorAll('#numbers > tr')].map(r => [...r.cells].map(c => c.innerText))")
    return {name.split()[0]: rest for name, *rest in rows}
