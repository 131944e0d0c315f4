"""The playground's answers and code, in Chromium."""

import json
import os
import subprocess
import sys

import pytest

from tests.playground.support import HOSTILE, clipboard, link, score, settled, texts
from tests.support import CHECKPOINT, running_server

pytestmark = pytest.mark.full


def test_the_examples_get_right_answers(visit, server):
    page = visit(server)
    assert texts(page, ".top .label") == ["billing", "true"]
    assert page.inner_text("#status").startswith("large answered in")
    bar, track = (page.locator(f".top .{part}").first.bounding_box()["width"] for part in ("bar", "track"))
    assert 100 * bar / track == pytest.approx(float(texts(page, ".top .percent")[0][:-1]), abs=0.5)
    expected = {"Grading": "true", "Rubric": "2: Critical: the service is unusable", "Long context": "true"}
    for name, top in expected.items():
        page.get_by_role("button", name=name).click()
        assert texts(settled(page), ".top .label") == [top]
    assert page.inner_text("mark.first").startswith("Hand tools may be borrowed overnight")
    assert 0 < page.locator("mark.first").bounding_box()["y"] < 600
    while page.locator(".gap").count():
        page.locator(".gap").first.click()
    assert page.text_content(".passages") == page.input_value("#state")


def test_evidence_is_marked_in_json_after_emoji(visit, server):
    state = json.dumps({"notes": ["😀😀 The sun is out. Please refund my order. 😀 We had soup."]})
    question = {"id": "q", "instructions": "Is a refund asked for?"}
    page = visit(server, fragment=link(state, question, isJson=True, evidence=True))
    assert page.inner_text("mark.first") == "Please refund my order."
    assert "In notes › 0" in page.inner_text(".answer")


def test_a_warning_is_shown(visit, server):
    page = visit(server)
    page.fill("#state", "It says this on the label of the parcel, in red:\n小心轻放请勿倒置")
    assert "cannot read" in score(page).inner_text("#answers .warning")


def test_two_models_stand_side_by_side_and_escalation_is_named(visit, tiny_folder):
    flags = "--escalate-to", CHECKPOINT, "--escalate-below", 1
    with running_server("--model", tiny_folder, "--model", CHECKPOINT, *flags) as both:
        page = visit(both)
        alone = texts(page, ".percent")
        assert "tiny was unsure, so checkpoint was asked too" in page.inner_text(".answer")
        page.select_option("#rival", "checkpoint")
        assert texts(score(page), ".answer:first-of-type h4") == ["tiny", "checkpoint"]
    left, right = (page.locator(".column").nth(n).bounding_box() for n in range(2))
    assert (left["y"] == right["y"], left["x"] < right["x"]) == (True, True)
    assert texts(page, ".column:first-child .percent") == alone != texts(page, ".column:last-child .percent")


def test_compared_models_are_asked_in_turn_and_must_differ(visit, several):
    page, events = visit(several), []
    assert page.is_disabled("#rival option[value=tiny]")
    page.select_option("#rival", "intents")
    for event in ("request", "requestfinished"):
        page.on(event, lambda sent, event=event: sent.method == "POST" and events.append(event))
    assert (texts(score(page), ".answer h4"), events[:3]) == (
        ["tiny", "intents"],
        ["request", "requestfinished", "request"],
    )
    page.select_option("#model", "intents")
    assert score(page).inner_text(".field:has(#rival) .error") == "Pick another model than the first."


def test_a_score_claims_no_rotations(visit, several):
    page = visit(several, fragment=link("It is late.", BLANK_LEVEL, rotations="2"))
    assert ("is not rotated" in page.inner_text(".answer"), page.locator(".tick").count()) == (True, 0)


def test_each_rotation_has_a_tick(visit):
    with running_server("--model", CHECKPOINT) as listing:  # It reads the options in a list, so their order counts.
        page = visit(listing)
        page.fill("#rotations", "3")
        top = score(page).locator(".top").first
    ticks = top.locator(".tick").evaluate_all("all => all.map((tick) => parseFloat(tick.style.left))")
    assert len(set(ticks)) == 3
    assert sum(ticks) / 3 == pytest.approx(float(top.locator(".percent").inner_text()[:-1]), abs=0.11)


def test_an_answer_that_arrives_after_an_edit_is_stale(visit, several):
    page, held = visit(several), []
    page.route("**/v1/systemone", lambda route: held.append(route))
    with page.expect_request("**/v1/systemone"):
        page.click("#ask")
    page.fill("#state", "Something else")
    held[0].continue_()
    assert settled(page).is_visible("#stale")
    assert page.locator("#state:focus").count()
    page.click("#undo")
    assert not page.is_visible("#stale")


CHOICE = {
    "id": HOSTILE,
    "type": "choice",
    "instructions": HOSTILE,
    "choice": [{"name": HOSTILE, "text": HOSTILE}, {"name": "__proto__"}, {"name": "c"}],
}
NUMBERED = CHOICE | {"choice": [{"name": name} for name in "312"]}
LEVEL = {"id": "one", "type": "score", "score": [{"text": "only"}]}
BLANK_LEVEL = {"id": "two", "type": "score", "score": [{}, {"text": "high"}]}


@pytest.mark.parametrize(
    ("fragment", "with_sdk"),
    [
        (link(HOSTILE, CHOICE, BLANK_LEVEL, rotations="2", evidence=True, quick=True), ["python", "javascript"]),
        (link(json.dumps({"a": HOSTILE, "b": [True, None, 1.5]}), CHOICE, isJson=True), ["python", "javascript"]),
        (link('{"a": 5.0, "b": 1234567890123456789, "c": "`${x}\\\\"}', CHOICE, isJson=True), ["python"]),
        (link("Numbers as names", NUMBERED), ["python"]),
        (link("No text", CHOICE, {"id": "bare"}), ["javascript"]),
        (link("One level", CHOICE, LEVEL), ["python"]),
        (link("null", CHOICE, isJson=True), ["javascript"]),
    ],
    ids=["text", "json", "numbers", "names", "noul", "level", "null"],
)
def test_the_copied_code_gets_the_pages_answer(visit, keyed, node_project, fragment, with_sdk):
    page = visit(keyed, fragment=fragment)
    page.fill("#key", "secret")
    with page.expect_response("**/v1/systemone") as caught:
        score(page)
    shown = caught.value.json()
    for language, program in (("curl", "sh"), ("python", sys.executable), ("javascript", "node")):
        page.select_option("#language", language)
        page.click("#copy")
        page.get_by_text("Copied.").wait_for()
        (script := node_project / "copied.mjs").write_text(code := clipboard(page))
        assert ("TypeSafeClient" in code, "secret" in code) == (language in with_sdk, False)
        assert "environment variable SCHEMA_HEAD_API_KEY" in code
        output = json.loads(
            subprocess.check_output([program, script], env=os.environ | {"SCHEMA_HEAD_API_KEY": "secret"})
        )
        assert output["usage"] == shown["usage"], language
        theirs, ours = (response["answers"][HOSTILE] for response in (output, shown))
        assert theirs["probabilities"] == pytest.approx(ours["probabilities"], abs=1e-6), language
        assert ("x_evidence" in theirs) == ("x_evidence" in ours)
