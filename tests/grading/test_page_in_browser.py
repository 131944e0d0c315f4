"""A grading run's report.html in Chromium."""

import pytest

from tests.grading.rag import ALL, INVENTED, LOG, RETURNS, graded

pytestmark = pytest.mark.full


@pytest.mark.parametrize("width", [1280, 360])
def test_rows_are_filtered_and_a_claim_stands_by_its_evidence(browser, judge, out, tmp_path, width):
    graded(judge, tmp_path / "old", [LOG[0], LOG[1] | {"answer": RETURNS}, LOG[2]], *ALL)
    graded(judge, out, LOG, *ALL, "--baseline", tmp_path / "old", "--min-pass-rate", 0.9)
    faults = []
    with browser.new_context(viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.goto((out / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.locator("select[name=fails]").select_option("faithfulness")
        assert page.locator("article").count() == 2
        page.locator("select[name=change]").select_option("newly fails")
        assert page.locator("article .beside .text").all_inner_texts() == [INVENTED, RETURNS]
    assert not faults
