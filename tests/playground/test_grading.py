"""The Grade view, in Chromium."""

import os
import subprocess
import sys

import pytest

from tests.playground.support import HOSTILE, clipboard, link, marked, score, settled, texts
from tests.support import BIN

pytestmark = pytest.mark.full


def test_each_claim_is_marked_with_its_evidence(visit, server):
    page = visit(server)
    page.get_by_role("button", name="RAG answer").click()
    assert settled(page).inner_text(".answer h3") == "The answer fails"
    assert texts(page, ".passages .unsupported") == ["Parking is free for members."]
    assert texts(page, ".passages .supported") == ["Students pay half.", "The workshop is closed on Sundays."]
    assert texts(page, "blockquote")[1] == "It is closed on Sundays."
    assert page.text_content(".passages") == page.input_value("#answer")
    page.get_by_role("button", name="Ask questions").click()
    assert (texts(page, ".top .label"), page.is_visible("#stale")) == (["billing", "true"], False)


def test_its_code_gives_the_pages_verdict_and_its_link_holds_nothing_else(visit, keyed):
    context, answer = f"The box is red. {HOSTILE}", f"😀 The box is blue. It says {HOSTILE}"
    page = visit(keyed, fragment=link("A private state.", {"id": "q"}))
    page.get_by_role("button", name="Grade an answer").click()
    page.fill("#key", "secret")
    assert marked(score(page)).get_attribute("id") == "context"
    page.fill("#context", context)
    page.fill("#answer", answer)
    with page.expect_response("**/playground/grade") as caught:
        score(page)
    shown = caught.value.json()
    assert (texts(page, ".passages mark"), page.locator("main img").count()) == (
        [one["text"] for one in shown["claims"]],
        0,
    )
    environment = os.environ | {"SCHEMA_HEAD_API_KEY": "secret", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    outputs = []
    for language, program in (("python", sys.executable), ("shell", "sh")):
        page.select_option("#language", language)
        outputs.append(subprocess.check_output([program, "-c", page.text_content("#code")], env=environment, text=True))
    assert float(outputs[0].split()[1]) == pytest.approx(shown["probability"], abs=1e-4)
    assert "1 of 1 rows scored" in outputs[1]
    page.click("#link")
    page.get_by_text("Copied a link").wait_for()
    assert ("blue" in clipboard(page), "private" in clipboard(page)) == (True, False)
