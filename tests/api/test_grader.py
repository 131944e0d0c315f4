"""The graders, in Python and over a table."""

import json

import pytest

import schema_head
from schema_head import Grader, RequestError
from tests.support import answered
from tests.training.tables import read_table, write_table

CONTEXT = ["The shop opens at nine. It is closed on Sundays.", "Returns are free within 30 days."]
TRUE, FALSE = "The shop is closed on Sundays.", "Returns cost five euros."
LEVELS = ["Wrong", "Partly right", "Right"]


@pytest.fixture(scope="module")
def tiny(tiny_folder):
    return Grader(schema_head.load(tiny_folder, device="cpu"))


@pytest.fixture(scope="module")
def real(server):
    return Grader(schema_head.load(server["serving"]))


def test_the_default_model_finds_the_unsupported_sentence(real):
    result = real.faithfulness(answer=f"{TRUE} {FALSE}", context=CONTEXT)
    assert (result.passed, result.unsupported, result.claims[1].evidence) == (False, [FALSE], ())
    first = result.claims[0].evidence[0]
    assert (first.text, first.path) == ("It is closed on Sundays.", [0])


def test_the_default_model_tells_right_from_wrong(real):
    asked = {"question": "What is the capital of France?", "reference": "Paris"}
    right, wrong = "The capital is Paris.", "The capital is Lyon."
    assert [real.correctness(answer=one, **asked).passed for one in (right, wrong)] == [True, False]
    assert real.preference(response_a=wrong, response_b=right, **asked).winner == "b"
    good, bad = (
        real.rubric(answer=one, instructions="How right is it?", levels=LEVELS, **asked) for one in (right, wrong)
    )
    assert good.score > bad.score


def test_every_sentence_is_a_claim(tiny):
    texts = [f"Dr. Lee paid ${n}.50." for n in range(6)]
    result = tiny.faithfulness(answer=" ".join(texts) + "\n\n---\n", context="Some text.", evidence=False)
    assert [claim.text for claim in result.claims] == texts
    assert result.probability == min(claim.probability for claim in result.claims)
    alone = tiny.faithfulness(answer=texts[5], context="Some text.", evidence=False)
    assert alone.probability == pytest.approx(result.claims[5].probability, abs=1e-4)


def test_only_a_fragment_is_read_with_its_question(theirs):
    theirs.script = answered
    Grader(schema_head.load(theirs.url)).faithfulness(answer=f"At nine. {TRUE}", context=CONTEXT, question="When?")
    asked = {body["state"]["answer"]: body["state"].get("question") for *_, body in theirs.seen[-2:]}
    assert asked == {"At nine.": "When?", TRUE: None}


def test_swapping_two_responses_swaps_the_verdict(tiny):
    first, second = (
        tiny.preference(question="Why?", response_a=a, response_b=b) for a, b in ((TRUE, FALSE), (FALSE, TRUE))
    )
    assert list(first.probabilities.values()) == list(second.probabilities.values())[::-1]
    assert {first.winner, second.winner} == {"a", "b"}


def test_empty_texts_have_defined_results(tiny):
    assert not tiny.faithfulness(answer=" ", context="A.").passed
    assert tiny.faithfulness(answer=TRUE, context=["", " "]).unsupported == [TRUE]
    assert tiny.correctness(answer="", reference="A").warnings == ("The answer is empty.",)
    assert tiny.rubric(answer="", instructions="Good?", levels=LEVELS).probabilities == (1, 0, 0)
    assert tiny.preference(question="Q", response_a="", response_b="B").probabilities == {"a": 0, "b": 1}
    assert tiny.preference(question="Q", response_a="A", response_b="A").winner is None
    with pytest.raises(RequestError, match="reference is empty"):
        tiny.correctness(answer="A", reference="")


def test_a_server_that_knows_no_evidence_still_grades(theirs):
    theirs.script = lambda body: (422, {}, {"detail": "unknown option"}) if "options" in body else answered(body)
    result = Grader(schema_head.load(theirs.url)).faithfulness(answer=TRUE, context=CONTEXT)
    assert (result.probability, result.warnings[0][:21]) == (0.75, "There is no evidence.")


def test_a_log_is_graded_with_its_report(evaluate, out, tmp_path, tiny):
    rows = [{"chunks": CONTEXT, "Answer": text, "faithful": text == TRUE} for text in (TRUE, FALSE, "")]
    (log := tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert (
        evaluate(log, "--grader", "faithfulness", "--column", "context=chunks", "--evidence", "--min-accuracy", 0.3)
        == 0
    )
    for row in read_table(out / "log.scored.csv"):
        result = tiny.faithfulness(answer=row["Answer"], context=CONTEXT)
        assert row["faithful_answer"] == str(result.passed).lower()
        assert float(row["faithful_probability"]) == pytest.approx(0.5 + abs(result.probability - 0.5), abs=1e-4)
        assert row["faithful_unsupported"] == "\n".join(result.unsupported)
    assert json.loads((out / "report.json").read_text())["overall"]["clean"]["n"] == 3


@pytest.mark.parametrize(
    ("name", "key", "label"),
    [("correctness", "correct", "yes"), ("preference", "better", "B"), ("rubric", "grade", "Right")],
)
def test_the_other_graders_take_a_table(evaluate, out, tmp_path, name, key, label):
    header = ["question", "reference", "answer", "response_a", "response_b", key]
    table = write_table(tmp_path / "t.csv", [["Q?", "R", "A", "One", "Two", label]], header)
    (tmp_path / "q.json").write_text(
        json.dumps({"grade": {"type": "score", "instructions": "Good?", "criteria": LEVELS}})
    )
    assert evaluate(table, "--grader", name, *["--questions", tmp_path / "q.json"] * (name == "rubric")) == 0
    assert json.loads((out / "report.json").read_text())["overall"]["tasks"][key]["n"] == 1


def test_a_missing_column_is_named_before_anything_is_written(evaluate, out, tmp_path, capsys):
    assert evaluate(write_table(tmp_path / "t.csv", [["a", "b"]], ["docs", "answer"]), "--grader", "faithfulness") == 2
    assert "--column context=NAME" in capsys.readouterr().err
    assert not out.exists()
