"""The playground's form, in Chromium."""

import pytest

from tests.playground.support import HOSTILE, LABELS, clipboard, form, link, score, settled, texts, values
from tests.support import running_server

pytestmark = pytest.mark.full


def test_a_reload_back_and_an_example_lose_nothing(visit, keyed):
    page = visit(keyed)
    page.fill("#key", "secret")
    page.fill("#state", HOSTILE)
    page.click("#add-question")
    page.get_by_label("Remove option 1").click()
    mine = form(score(page))
    page.reload()
    assert (form(page), page.input_value("#key")) == (mine, "")
    page.goto(keyed["serving"] + "/health")
    page.go_back()
    assert form(page) == mine
    page.get_by_role("button", name="Rubric").click()
    rubric = form(settled(page))
    page.reload()
    page.click("#undo")
    assert form(page) == mine != rubric
    page.reload()
    page.keyboard.press("Control+Shift+z")
    assert form(page) == rubric
    assert "secret" not in page.evaluate("JSON.stringify([localStorage, sessionStorage, location.href])")


def test_each_tab_keeps_its_own_draft(visit, several):
    (first := visit(several)).fill("#state", "one")
    second = visit(several, wait=False)
    assert second.input_value("#state") == "one"
    second.fill("#state", "two")
    first.reload()
    assert first.input_value("#state") == "one"
    assert visit(several, wait=False).input_value("#state") == "two"


def test_a_double_click_removes_one_question(visit, several):
    page = visit(several)
    page.get_by_label("Remove question 1").dblclick()
    assert values(page, ".id") == ["refund"]


@pytest.mark.parametrize(("control", "back"), [("#model", "tiny"), ("#rival", "")])
def test_passing_over_a_fixed_label_model_keeps_the_questions(visit, several, control, back):
    page = visit(several)
    page.fill(".instructions >> nth=0", "My own words?")
    mine = form(page)
    page.select_option(control, "intents")
    assert values(page, ".id") == ["intent"]
    page.reload()
    page.locator("#model option").nth(1).wait_for(state="attached")
    page.select_option(control, back)
    assert form(page) == mine


def test_a_link_carries_the_request_and_nothing_else(visit, keyed):
    page = visit(keyed)
    page.fill("#key", "secret")
    page.fill("#state", HOSTILE + "\n😀 #&+%")
    page.select_option(".type >> nth=0", "noul")
    page.click("#link")
    page.get_by_text("Copied a link").wait_for()
    address, shared = clipboard(page), form(page)
    assert "secret" not in address
    assert "parcels" not in address
    page.fill("#state", "Later work")
    other = visit(keyed, fragment=address[address.index("#") :])
    assert (form(other), "#" in other.url) == (shared, False)
    other.click("#undo")
    assert other.input_value("#state") == "Later work"
    other.goto(address[:-20])
    other.get_by_text("This link is damaged").wait_for()
    assert other.input_value("#state") == "Later work"


def test_a_change_of_type_gives_no_text_another_meaning(visit, several):
    page = visit(several)
    before = form(page)
    page.select_option(".type >> nth=0", "noul")
    assert values(page, ".question:first-child .text") == ["", ""]
    assert "parcels" not in page.inner_text("#code")
    page.select_option(".type >> nth=0", "choice")
    assert form(page) == before


def test_everything_is_reordered_by_keyboard(visit, several):
    page = visit(several)
    page.get_by_label("Move option 1 down").focus()
    for _ in range(3):  # The last does nothing, and the focus stays.
        page.keyboard.press("Enter")
    assert values(page, ".name") == ["billing", "account", "shipping"]
    page.get_by_label("Move question 2 up").press("Space")
    assert texts(score(page), ".answer h3") == ["refund", "team"]
    page.get_by_role("button", name="Rubric").click()
    settled(page).get_by_label("Move level 2 up").press("Enter")
    assert [text[:6] for text in texts(score(page), ".label")] == ["0: Cos", "1: Cri", "2: A n"]


def test_a_question_is_added_and_scored_by_keyboard(visit, several):
    page = visit(several)
    page.press("#add-question", "Enter")
    page.keyboard.press("Control+a")
    for typed in ("kind", "c", "", "", "", "What is it about?", "money", "", "", "", "", "weather"):
        page.keyboard.type(typed)
        page.keyboard.press("Tab")
    page.keyboard.press("Control+Enter")
    assert texts(settled(page), ".answer h3") == ["team", "refund", "kind"]
    assert texts(page, ".answer:last-child .label") == ["money", "weather"]


def test_a_fixed_label_model_brings_its_questions(visit, several):
    page = visit(several)
    mine = form(page)
    page.select_option("#model", "intents")
    assert sorted(values(page, ".name")) == sorted(LABELS)
    assert page.evaluate("document.documentElement.scrollHeight") < 1200
    page.fill("#state", "z" * 60)
    shares = [float(text[:-1]) for text in texts(score(page), ".percent")]
    assert (len(shares), page.locator(".share:visible").count()) == (77, 5)
    assert shares == sorted(shares, reverse=True)
    assert "Out of scope" in page.inner_text(".warning:visible")
    page.get_by_text("77 options").click()
    page.fill(".name >> nth=70", "brand new")
    assert "not trained on the label 'brand new'" in score(page).inner_text(".question .error")
    page.click("#own-questions")
    assert not texts(page, ".error")
    for _ in range(4):
        page.click("#undo")
    assert (form(page), page.input_value("#model")) == (mine, "tiny")


def test_the_models_refresh_and_a_fixed_one_opens_with_an_answer(visit, tiny_folder, intents):
    with running_server("--model", intents) as first:
        page = visit(first)
        assert (texts(page, ".answer h3"), texts(page, ".error")) == (["intent"], [])
    assert "cannot be reached" in score(page).inner_text(".error")
    with running_server("--model", tiny_folder, "--port", first["serving"].rpartition(":")[2]):
        assert "There is no model 'intents'" in score(page).inner_text(".field:has(#model) .error")
        assert texts(page, "#model option") == ["tiny", "intents (not served)"]
        page.select_option("#model", "tiny")
        assert texts(page, ".error") == []


def test_hostile_text_stays_text_on_a_narrow_screen(visit, several):
    options = [{"name": HOSTILE, "text": HOSTILE}, {"name": "__proto__"}, {"name": "w" * 200}]
    question = {"id": HOSTILE, "type": "choice", "instructions": HOSTILE, "choice": options}
    page = visit(several, width=340, fragment=link(f"{HOSTILE}. And more.", question, evidence=True))
    assert texts(page, ".answer h3") == [HOSTILE]
    assert texts(page, ".label") == [HOSTILE, "__proto__", "w" * 200]
    assert not page.locator("main img, main script").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
