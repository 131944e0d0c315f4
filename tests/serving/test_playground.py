"""The playground in Chromium."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import chromium, running_server

pytestmark = pytest.mark.full

HOSTILE = "</textarea><img src=x onerror=alert(1)><script>alert(2)</script> '\"$(echo a)`echo b` \\ ${x} é"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path, flags = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
def keyed(tiny_folder):
    with running_server("--model", tiny_folder, "--api-key", "secret") as announced:
        yield announced


@pytest.fixture
def visit(browser):
    """Whatever a test does, no script may fail, no dialog open, and no request leave the server."""
    faults = []

    def open_page(server, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda sent: sent.url.startswith(server["serving"]) or faults.append(sent.url))
        page.goto(server["serving"])
        return settled(page)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(120_000)
        yield open_page
    assert not faults


def settled(page):
    page.locator("#status", has_text="tokens.").or_(page.locator("#error")).first.wait_for()
    return page


def score(page):
    page.click("#ask")
    return settled(page)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def marked(page):
    """The control at fault has the focus, and the message is beside it."""
    return page.locator(".field:has(> #error) [aria-invalid=true]:focus")


def test_the_examples_get_right_answers(visit, server):
    page = visit(server)
    assert texts(page, ".top .label") == ["billing", "true"]
    assert " ms" in page.inner_text("#status")
    assert "Confidence" in page.inner_text("#answers")
    bar, track = (page.locator(f".top .{part}").first.bounding_box()["width"] for part in ("bar", "track"))
    assert 100 * bar / track == pytest.approx(float(texts(page, ".top .percent")[0][:-1]), abs=0.5)
    for name, top in (("Grading", "true"), ("Rubric", "2: Critical: the service is unusable")):
        page.get_by_role("button", name=name).click()
        assert texts(settled(page), ".top .label") == [top]


def test_a_warning_is_shown(visit, server):
    page = visit(server)
    page.fill("#state", "荷物がまだ届きません。")
    assert "cannot read" in score(page).inner_text(".warning")


def test_the_key_and_the_rotations(visit, keyed):
    page = visit(keyed)
    assert marked(page).get_attribute("id") == "key"
    page.fill("#key", "wrong")
    assert score(page).inner_text("#error") == "The key is wrong."
    page.fill("#key", "secret")
    page.fill("#rotations", "3")
    top = score(page).locator(".top").first
    ticks = top.locator(".tick").evaluate_all("all => all.map((tick) => parseFloat(tick.style.left))")
    assert len(set(ticks)) == 3
    assert sum(ticks) / 3 == pytest.approx(float(top.locator(".percent").inner_text()[:-1]), abs=0.11)
    assert texts(page, "#model option")[0] == "tiny"
    assert "secret" not in page.content()


@pytest.mark.parametrize(
    ("control", "value", "message"),
    [
        ("#state", "word " * 9000, "limit is 8192"),
        ("#rotations", "17", "from 1 to 16"),
        (".id >> nth=1", "team", "Another question"),
        (".name >> nth=1", " ", "needs a name"),
    ],
    ids=["state", "rotations", "id", "option"],
)
def test_an_error_is_beside_its_field(visit, server, control, value, message):
    page = visit(server)
    before = page.input_value(control)
    page.fill(control, value)
    assert message in score(page).inner_text("#error")
    assert marked(page).input_value() == value
    assert not texts(page, ".answer")
    page.fill(control, before)
    assert len(texts(score(page), ".answer")) == 2


def test_the_servers_error_finds_its_question(visit, server):
    page = visit(server)
    page.fill(".id >> nth=0", "a.b")
    for _ in range(3):
        page.click(".option .remove >> nth=0")
    assert marked(score(page)).inner_text() == "Add option"


def test_a_question_is_added_and_scored_by_keyboard(visit, server):
    page = visit(server)
    keyboard = page.keyboard
    for _ in range(40):
        keyboard.press("Tab")
        if page.locator("#add-question:focus").count():
            break
    keyboard.press("Enter")
    keyboard.press("Control+a")
    for typed in ("kind", "c", "", "What is it about?", "money", "", "", "weather"):
        keyboard.type(typed)
        keyboard.press("Tab")
    keyboard.press("Control+Enter")
    assert texts(settled(page), ".answer h3") == ["team", "refund", "kind"]
    assert texts(page, ".answer:last-child .label") == ["money", "weather"]


def make_hostile(page):
    for control in ("#state", ".id >> nth=0", ".instructions >> nth=0", ".name >> nth=0", ".description >> nth=0"):
        page.fill(control, HOSTILE)
    page.fill(".name >> nth=1", "__proto__")
    page.fill(".name >> nth=2", "w" * 200)


def test_hostile_text_stays_text_on_a_narrow_screen(visit, server):
    make_hostile(page := visit(server, width=340))
    assert texts(score(page), ".answer h3")[0] == HOSTILE
    assert texts(page, ".label")[:3] == [HOSTILE, "__proto__", "w" * 200]
    assert not page.locator("main img, main script").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.parametrize("as_json", [False, True])
def test_the_copied_code_gets_the_pages_answer(visit, keyed, node_project, as_json):
    make_hostile(page := visit(keyed))
    page.fill("#key", "secret")
    page.fill("#rotations", "2")
    if as_json:
        page.fill("#state", json.dumps({"text": HOSTILE, "flags": [True, None]}))
        page.check("#is-json")
    shown = [float(text[:-1]) for text in texts(score(page), ".answer:first-child .percent")]
    for language, program in (("curl", "sh"), ("python", sys.executable), ("javascript", "node")):
        page.select_option("#language", language)
        page.click("#copy")
        page.get_by_text("Copied.").wait_for()
        (script := node_project / "copied.mjs").write_text(page.evaluate("navigator.clipboard.readText()"))
        output = subprocess.check_output([program, script], env=os.environ | {"SCHEMA_HEAD_API_KEY": "secret"})
        shares = json.loads(output)["answers"][HOSTILE]["probabilities"].values()
        assert [100 * share for share in shares] == pytest.approx(shown, abs=0.06), language
