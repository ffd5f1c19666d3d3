"""Checks of how a page looks and reads, for the dashboard and the reports."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe

from tests.web.rigs import chromium, open_page

PHONE = {"width": 360, "height": 700}
_LARGE_TEXT_PX = 32  # twice the usual
# Labels along one axis that lie over each other, by their text.
_COLLISIONS = """() => [...document.querySelectorAll(".across")].flatMap((axis) => {
    const boxes = [...axis.children].map((each) => each.firstElementChild ?? each)
        .map((each) => [each.textContent, each.getBoundingClientRect()])
        .filter(([, box]) => box.width);
    return boxes.filter(([, box], at) => at && box.left < boxes[at - 1][1].right).map(([t]) => t);
})"""


@contextmanager
def phone_with_large_text(browser):
    with open_page(browser, viewport=PHONE, color_scheme="dark") as page:
        sizes = {"fontSizes": {"standard": _LARGE_TEXT_PX}}
        page.context.new_cdp_session(page).send("Page.setFontSizes", sizes)
        yield page


def flaws(page):
    """What axe-core finds, anything that makes the page scroll sideways, and colliding labels."""
    found = [
        f"{violation['id']}: {node['html']} {node['failureSummary']}"
        for violation in Axe().run(page).response["violations"]
        if violation["id"] != "skip-link"  # it takes a link to a page, such as #search, for one
        for node in violation["nodes"]
    ]
    if (width := page.evaluate("document.documentElement.scrollWidth")) > page.viewport_size[
        "width"
    ]:
        found.append(f"it is {width} pixels wide")
    return found + [f"the label {text} collides" for text in page.evaluate(_COLLISIONS)]


def report_flaws(html):
    """On a desk in the light, and on a phone in the dark with large text."""
    with chromium() as browser, open_page(browser) as desk, phone_with_large_text(browser) as phone:
        for page in (desk, phone):
            page.set_content(html)
        assert phone.evaluate("getComputedStyle(document.body).fontSize") == f"{_LARGE_TEXT_PX}px"
        return flaws(desk) + flaws(phone)
