"""report.html in Chromium."""

import re
import subprocess

import pytest

from tests.evaluation.scripted import choice, run

pytestmark = pytest.mark.full

NAMES = [f"{word}_is_a_rather_long_name_for_a_label" for word in "abcdefghijkl"] + ["שלום", "مرحبا"]
LONG = "A line of a long text.\n" * 90 + "THE-END"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of 280 rows, those whose number is a multiple of three get the next label."""
    rows = [(f"{n} parcel" if n else f"0 {LONG}", NAMES[n % 14]) for n in range(280)]

    def script(state):
        number = int(state.split()[0])
        return (number + (number % 3 == 0)) % 14, 0.99 - number / 1000

    return run(tmp_path_factory.mktemp("run"), rows, choice(*NAMES), evidence=True, m=script)[0]


@pytest.fixture
def page(browser, report):
    """No script may fail or be refused, and nothing may be fetched."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url == report.as_uri() or faults.append(sent.url))
        page.goto(report.as_uri())
        yield page
    assert not faults


def ids(page):
    return [int(re.search(r"id-(\d+)", text)[1]) for text in page.locator(".entries article").all_text_contents()]


def test_mistakes_are_searched_and_filtered(page):
    assert (ids(page), page.inner_text(".shown")) == (list(range(0, 75, 3)), "Showing 25 of 94.")
    page.fill("[name=search]", "PARCEL id-27")
    assert (ids(page), page.inner_text(".shown")) == ([27, 270, 273, 276, 279], "Showing 5 of 5 that match.")
    page.select_option("[name=label]", NAMES[270 % 14])
    assert (ids(page), page.inner_text(".entries .quoted")) == ([270], "70 parcel")
    page.fill("[name=search]", "")
    page.select_option("[name=label]", index=0)
    page.get_by_role("button", name="Show all", exact=True).click()
    assert len(ids(page)) == 94


def test_labels_are_sorted_by_keyboard(page):
    table = page.locator("table", has_text="Recall")
    for descending in (False, True):
        table.get_by_role("button", name="Recall").press("Enter")
        values = [float(text[:-1]) for text in table.locator("td:nth-child(5)").all_text_contents()]
        assert (values, len(set(values))) == (sorted(values, reverse=descending), 2)


def test_on_a_phone_what_is_cut_says_so(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator(".wide .matrix").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    is_cut = "(text) => text.scrollHeight > text.clientHeight"
    assert page.locator(".text").first.evaluate(is_cut)
    page.get_by_role("button", name=f"Show all {len(LONG) + 2:,} characters").click()
    assert not page.locator(".text").first.evaluate(is_cut)


def test_print_hides_nothing(page, tmp_path):
    page.click("summary")
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    assert printed.count("A line of a long text.") == 90
    assert re.search(r"#13\s+#14", printed)
    assert "Showing 25 of 94." in printed


def test_right_to_left_labels_keep_their_places(page):
    page.select_option("[name=label]", "שלום")
    sentence = page.locator(".entries article p", has_text="The answer is").first
    label = sentence.locator("bdi").bounding_box()
    assert sentence.evaluate(
        "(p) => { const r = new Range(); r.selectNode(p.lastChild); return r.getClientRects()[0].left }"
    ) == pytest.approx(label["x"] + label["width"], abs=1)


def test_on_a_phone_a_label_stays_beside_its_figures(page):
    page.set_viewport_size({"width": 390, "height": 700})
    row = page.locator("table", has_text="Recall").locator("tbody tr").first
    row.locator("td").last.scroll_into_view_if_needed()
    label, figure = (part.bounding_box() for part in (row.locator("th"), row.locator("td").last))
    assert 0 <= label["x"] < label["x"] + label["width"] <= figure["x"] < figure["x"] + figure["width"] <= 390


def test_in_print_a_long_tables_header_repeats_and_no_search_box_appears(browser, tmp_path):
    names = [f"label_{n}" for n in range(150)]
    report, _ = run(tmp_path, [(name, name) for name in names], choice(*names), m=lambda _: (0, 0.9))
    with browser.new_page() as page:
        page.goto(report.as_uri())
        page.pdf(path=tmp_path / "report.pdf", format="A4")
    printed = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    pages = [text for text in printed.split("\f") if re.search(r"label_\d+ +1 +0 +0.0%", text)]
    assert (len(pages) > 2, all("Recall" in text for text in pages), "Search" in printed) == (True, True, False)
