"""What report.html says."""

import re
from datetime import date

import pytest

from schema_head.evaluation import listing
from schema_head.evaluation.predictions import TRAINED_WARNING
from tests.evaluation.scripted import TRAINED, choice, parsed, run

ABC = choice("a", "b", "c", "unused")
HOSTILE = '</template></div><script>document.title="run"</script><img src="a.png">'


def as_told(state):
    at, p = state.split()[:2]
    return int(at), float(p)


def words(*arguments, **keywords):
    return parsed(run(*arguments, **keywords)[0])[1]


def test_it_opens_with_the_verdict_and_marks_the_threshold(tmp_path):
    rows = [("0 0.975", "a")] * 600 + [("0 0.6", "a"), ("0 0.6", "b")] * 200
    said = words(tmp_path, rows, ABC, 0.05, m=as_told)
    opening = said[: said.index("Results")]
    assert f"log.csv · {date.today()}" in opening
    assert "m is right on 800 of 1,000 rows: 80.0%." in opening
    assert "commonest label would get 80%" in opening
    assert "600 of 1,000 rows need no check at threshold 0.95." in opening
    assert "Threshold 0.95: 60.0%" in said
    assert "ECE: calibration error" in said


@pytest.mark.parametrize(
    ("count", "max_error", "advice"),
    [
        (5, None, "run the same command with --max-error"),
        (5, 0.05, "at least 97, and there are 10"),
        (99, 0.05, "train-head"),
    ],
)
def test_without_a_threshold_it_says_what_to_do(tmp_path, count, max_error, advice):
    said = words(tmp_path, [("0 0.9", "a"), ("0 0.9", "b")] * count, ABC, max_error, m=as_told)
    assert advice in said[: said.index("Results")]
    assert "need no check at" not in said


def test_each_label_has_its_figures(tmp_path):
    rows = [("0 0.9", "a")] * 3 + [("0 0.9", "b"), ("1 0.9", "b"), ("1 0.9", "a"), ("1 0.9", "c")]
    page, report = run(tmp_path, rows, ABC, m=as_told)
    assert report["labels"] == {
        "team": {
            "a": {"n": 4, "answered": 4, "precision": 0.75, "recall": 0.75, "f1": 0.75},
            "b": {"n": 2, "answered": 3, "precision": 1 / 3, "recall": 0.5, "f1": 0.4},
            "c": {"n": 1, "answered": 0, "precision": None, "recall": 0, "f1": 0},
        }
    }
    assert "b 2 3 33.3% 50.0% 40.0%" in parsed(page)[1]


@pytest.mark.parametrize(
    ("levels", "names"), [(["1 star", "5 stars"], ["1 star", "5 stars"]), (["same", "same"], ["0: same", "1: same"])]
)
def test_levels_go_by_their_text(tmp_path, levels, names):
    labels = levels if levels[0] != levels[1] else "01"
    page, report = run(
        tmp_path, [("1 0.8", label) for label in labels], {"type": "score", "criteria": levels}, m=as_told
    )
    assert list(report["labels"]["team"]) == names
    assert f"The label is {names[0]}. The answer is {names[1]}, at 80.0%." in parsed(page)[1]


def test_a_cut_list_holds_the_worst_and_gives_its_total(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MOST_CHARACTERS", 2600)
    rows = [(f"1 0.{50 + n * 7 % 40} {'x' * (1000 if n % 2 else 10)}", "a") for n in range(40)]
    said = words(tmp_path, rows, ABC, m=as_told)
    listed = [share for share in range(89, 49, -1) if f"at {share}.0%" in said]
    assert listed == [89, 88, 87, 86]
    assert "There are 40, the most confident first. This page holds and searches the first 4." in said


def test_without_labels_it_shows_the_spread_and_the_least_certain(tmp_path):
    rows = [("0 0.9", "a"), ("1 0.4", "a"), ("0 0.7", "b"), ("0 0.8", "b")]
    said = words(tmp_path, rows, ABC, header=("id", "text", "department"), m=as_told)
    assert "No labels were found in the column 'team'" in said
    assert "a 3 75.0% b 1 25.0% c 0 0.0%" in said
    assert sorted(range(4), key=lambda n: said.index(f"Row id-{n}")) == [1, 2, 3, 0]


def test_bad_rows_are_grouped_and_no_answer_is_claimed(tmp_path):
    rows = [("x" * n, "a") for n in range(5, 155)] + [("", "a")] * 7 + [("hi", "zz"), ("hi", "unusd")]
    said = words(tmp_path, rows, ABC, m=lambda _: None)
    assert "No row could be scored" in said
    assert "150 rows, as in this one: The state has 5 tokens" in said
    assert "7 rows: The column 'text' is empty. Row id-150 (" in said
    assert "2 rows, as in this one: The label 'zz' of the question 'team'" in said
    assert "And 140 more" in said
    assert "answers are" not in said


def test_a_warning_names_its_rows_and_a_long_page_has_contents(tmp_path):
    def script(state):
        return 0, 0.9, *["Odd."] * (state in "13")

    page, _ = run(tmp_path, [(str(n), "ab"[n == 4]) for n in range(6)], ABC, m=script)
    assert all(part in parsed(page)[1] for part in ("On 2 of the rows: Odd. Rows id-1, id-3.", "There is one."))
    links = re.findall(r'<a href="#(part-\d+)">(.*?)</a>', html := page.read_text())
    assert links == re.findall(r'<h2 id="(.*?)">(.*?)</h2>', html)
    assert "Mistakes" in dict(links).values()


def test_a_comparison_shows_where_the_models_differ(tmp_path):
    rows = [(f"{n}", "ab"[n % 2]) for n in range(300)]
    good, poor = (lambda s: (int(s) % 2, 0.9) if s != "0" else (1, 0.6)), (lambda s: (0, 0.7) if s != "9" else None)
    page, report = run(tmp_path, rows, ABC, 0.05, poor=poor, good=good)
    assert report["comparison"]["tasks"]["team"] == {
        "n": 299,
        "right": {"poor": 150, "good": 298},
        "only": {"poor": 1, "good": 149},
    }
    said = parsed(page)[1]
    assert "good is right more often than poor: 99.7% against 50.2% of 299 answers." in said
    assert "poor did not score 1 of the 300 rows" in said
    assert "poor 299 none good 300 0.6 100.0% 0.3%" in said
    assert "good minus poor b 149 0.0% 99.7% +99.7%" in said
    assert "There are 150, the most confidently wrong first." in said


@pytest.mark.parametrize(("seen", "verdict"), [(100, "cannot say which"), (60, "do not tell")])
def test_a_model_does_not_win_on_its_own_training_rows(tmp_path, seen, verdict):
    def learned(state):
        return (int(state) % 2, 0.9, TRAINED) if int(state) < seen else (0, 0.7)

    said = words(tmp_path, [(f"{n}", "ab"[n % 2]) for n in range(100)], ABC, mine=learned, other=lambda _: (0, 0.7))
    assert verdict in said
    assert f"Rows left out of the figures: {seen} that a model was trained on" in said
    assert ("but 60 of the 100 rows are left out" in said) == (seen == 60)
    assert f"mine, on {seen} of the rows: {TRAINED_WARNING}" in said
    assert "is right more often" not in said


@pytest.mark.parametrize(("count", "verdict"), [(1, "do not tell"), (5, "do not tell"), (6, "is right more often")])
def test_a_few_rows_name_no_winner(tmp_path, count, verdict):
    assert verdict in words(tmp_path, [("x", "a")] * count, ABC, good=lambda _: (0, 0.9), poor=lambda _: (1, 0.9))


def test_trained_rows_have_no_part_in_any_figure(tmp_path):
    def learned(state):
        return (0, 0.99, TRAINED) if state == "old" else (0, 0.99)

    new = [("new", "a")] * 90 + [("new", "b")] * 10
    (tmp_path / "alone").mkdir()
    page, report = run(tmp_path, new + [("old", "a")] * 900, ABC, 0.05, m=learned)
    alone = run(tmp_path / "alone", new, ABC, 0.05, m=learned)[1]
    assert all(report[key] == alone[key] for key in ("overall", "labels", "threshold", "labelled_rows"))
    assert report["threshold"]["overall"]["threshold"] is None
    assert "m is right on 90 of 100 rows: 90.0%, but 900 of the 1,000 rows are left out." in parsed(page)[1]


@pytest.mark.parametrize(("row", "cause"), [(("", "a"), "that could not be scored"), (("0 0.9", ""), "with no label")])
@pytest.mark.parametrize("count", [10, 105])
def test_the_headlines_say_when_most_rows_are_left_out(tmp_path, row, cause, count):
    said = words(tmp_path, [("0 0.9", "a")] * 55 + [("0 0.9", "b")] + [row] * count, ABC, 0.2, m=as_told)
    assert said.count(", but 105 of the 161 rows are left out.") == 2 * (count == 105)
    assert (f"Rows left out of the figures: {count} {cause}" in said) == (count == 105)
    assert "This holds only for m (m) with no temperatures." in said


def test_escalation_counts_the_rows_that_the_second_model_cannot_score(tmp_path):
    rows = [("short", "b")] * 35 + [("long", "b")] * 65
    _, report = run(tmp_path, rows, ABC, first=lambda _: (0, 0.5), second=lambda s: (1, 0.99) if s == "short" else None)
    assert max(step["acc"] for step in report["comparison"]["escalation"]["steps"]) == 0.35


@pytest.mark.parametrize("models", [1, 2])
def test_hostile_text_stays_text(tmp_path, models):
    question = {"type": "choice", "instructions": HOSTILE, "criteria": {HOSTILE: None, "b": HOSTILE}}
    rows = [(HOSTILE, label) for label in (HOSTILE, "b", "<i>", "")] * 30
    scripts = {f"<i>{n}": lambda _, n=n: (n, 0.8, HOSTILE) for n in range(models)}
    tags, said = parsed(run(tmp_path, rows, question, 0.1, HOSTILE, evidence=True, **scripts)[0])
    assert (tags.count("script"), {"img", "i", "link"} & set(tags)) == (1, set())
    assert said.count(HOSTILE) > 100
