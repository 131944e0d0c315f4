import json
from urllib.parse import urlencode

HOSTILE = "</textarea><img src=x onerror=alert(1)><script>alert(2)</script> '\"$(echo a)`echo b` \\ ${x} é"
LABELS = [f"intent {number}" for number in range(77)]


def settled(page):
    page.locator("#results[aria-busy=false]").wait_for()
    return page


def score(page):
    page.click("#ask")
    return settled(page)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def values(page, selector):
    return page.locator(selector).evaluate_all("all => all.map((control) => control.value)")


def form(page):
    return values(page, "#state, #questions :is(input, select, textarea)")


def link(state, *questions, **settings):
    return "#" + urlencode({"draft": json.dumps({"state": state, "questions": questions, **settings})})


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def marked(page):
    """The control at fault has the focus, and the message is beside it."""
    return page.locator(".field:has(> .error) [aria-invalid=true]:focus")


def in_view(page, selector):
    """Whether both its ends are on the screen, with nothing over them."""
    return page.locator(selector).first.evaluate(
        """(it) => { const { left, top, bottom } = it.getBoundingClientRect();
        return [top + 2, bottom - 2].every((y) => it.contains(document.elementFromPoint(left + 10, y))) }"""
    )
