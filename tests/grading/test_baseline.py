"""A run of the graders against an earlier one."""

import pytest

from tests.evaluation.scripted import parsed
from tests.grading.rag import ALL, HOURS, INVENTED, LOG, RETURNS, asked, graded, report
from tests.support import answered
from tests.training.tables import read_table

FAITHFUL = "--grader", "faithfulness"
TODAY = [
    LOG[1] | {"answer": RETURNS},
    LOG[0] | {"answer": "It opens at five."},
    LOG[0] | {"id": "d", "question": "Open?"},
]


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old"


def changed(out, name="faithfulness"):
    entry = report(out)["baseline"]["graders"][name]
    return [[row["index"] for row in entry[key]] for key in ("newly_failing", "newly_passing")]


@pytest.mark.parametrize(
    "edit",
    [
        lambda row: row | {"question": f"{row['question']} Please."},
        lambda row: row | {"id": f"new-{row['id']}"},
        lambda row: {key: value for key, value in row.items() if key != "id"},
    ],
    ids=["by id", "by question, as the ids are new", "by question"],
)
def test_it_lists_what_newly_fails_and_passes(judge, old, out, edit, capsys):
    graded(judge, old, LOG, *FAITHFUL)
    assert graded(judge, out, map(edit, TODAY), *FAITHFUL, "--baseline", old) == 0
    assert changed(out) == [[1], [0]]
    assert [report(out)["baseline"][f"{name}_rows"] for name in ("matched", "new", "missing")] == [2, 1, 1]
    for text in (capsys.readouterr().out, parsed(out / "report.html")[1], (out / "summary.md").read_text()):
        assert "Newly fail faithfulness" in text
        assert "No change from the baseline is beyond chance." in text


def test_rows_with_one_question_are_not_mixed_up_by_a_new_order(judge, old, out):
    rows = [{"question": "Q", "context": HOURS, "answer": answer} for answer in (HOURS, INVENTED)]
    graded(judge, old, rows, *FAITHFUL)
    graded(judge, out, rows[::-1], *FAITHFUL, "--baseline", old)
    assert (changed(out), report(out)["baseline"]["matched_rows"]) == ([[], []], 2)


@pytest.mark.parametrize(("broken", "p"), [(5, 1 / 16), (6, 1 / 32)])
def test_it_says_whether_a_change_is_beyond_chance(judge, old, out, capsys, broken, p):
    graded(judge, old, [LOG[0] | {"id": n} for n in range(9)], *FAITHFUL)
    rows = [LOG[0] | {"id": n} | ({"answer": INVENTED} if n < broken else {}) for n in range(9)]
    graded(judge, out, rows, *FAITHFUL, "--baseline", old)
    assert report(out)["baseline"]["graders"]["faithfulness"]["p_value"] == pytest.approx(p)
    assert ("faithfulness is worse than in the baseline" in capsys.readouterr().out) == (p < 0.05)


def test_only_what_a_grader_reads_anew_is_asked_and_the_result_is_the_same(judge, old, out, tmp_path):
    graded(judge, old, LOG, *ALL)
    asked(judge)
    rows = [LOG[2], LOG[1] | {"reference": "Yes"}, LOG[0]]
    graded(judge, out, rows, *ALL, "--baseline", old)
    assert [list(body["questions"]) for body in asked(judge)] == [["correct"]]
    assert report(out)["baseline"]["reused_verdicts"] == 14
    graded(judge, tmp_path / "anew", rows, *ALL)
    assert read_table(out / "out.scored.csv") == read_table(tmp_path / "anew" / "anew.scored.csv")


def test_another_models_baseline_is_refused(judge, old, out, capsys, monkeypatch):
    graded(judge, old, LOG, *FAITHFUL)
    monkeypatch.setattr("tests.conftest.answered", lambda body: answered(body, model="other"))
    assert graded(judge, out, LOG, *FAITHFUL, "--baseline", old) == 2
    assert "was graded by theirs, and this run differs in its model" in capsys.readouterr().err
    assert not out.exists()


def test_a_grader_that_the_baseline_asked_otherwise_is_not_compared(judge, old, out, capsys):
    graded(judge, old, LOG, *FAITHFUL, "--grader", "refusal", "--cut-off", "refusal=0.999999")
    assert graded(judge, out, LOG, "--grader", "refusal", "--baseline", old) == 2
    assert "has no verdict of these graders" in capsys.readouterr().err
    graded(judge, out, LOG, *FAITHFUL, "--grader", "refusal", "--baseline", old)
    assert report(out)["baseline"]["not_compared"] == ["refusal"]
    assert report(out)["graders"]["refusal"]["passed"] == 2


def test_a_verdict_whose_escalation_failed_is_asked_again(judge, old, out, monkeypatch):
    def unescalated(body):
        status, headers, response = answered(body)
        return status, headers, response | {"metadata": {"x_escalation": {"failed": True}}}

    judge.script = unescalated
    monkeypatch.setattr("tests.conftest.answered", unescalated)
    graded(judge, old, LOG, "--grader", "answer_relevance")
    asked(judge)
    graded(judge, out, LOG, "--grader", "answer_relevance", "--baseline", old)
    assert len(asked(judge)) == 3


def test_a_folder_without_a_run_is_refused(judge, old, out, capsys):
    assert graded(judge, out, LOG, *FAITHFUL, "--baseline", old) == 2
    assert "is not the --output of a run" in capsys.readouterr().err
