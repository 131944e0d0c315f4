"""The graders, in Python and over a table."""

import json

import pytest

import schema_head
from schema_head import Grader, RequestError
from schema_head.grading import verdict
from schema_head.grading.faithfulness import BACKED
from schema_head.protocol import SetupError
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
    alone = tiny.faithfulness(answer=texts[5], context="Some text.", evidence=False)
    assert alone.probability == pytest.approx(result.claims[5].probability, abs=1e-4)


def test_only_a_fragment_is_read_with_its_question(theirs):
    theirs.script = answered
    whole = "Our shop never opens on a Sunday."
    grader = Grader(schema_head.load(theirs.url))
    grader.faithfulness(answer=f"At nine. {whole}", context=CONTEXT, question="When?", evidence=False)
    asked = [one["instructions"] for one in theirs.seen[-1][-1]["questions"].values()]
    assert asked == [BACKED.format("Question: When? Answer: At nine."), BACKED.format(whole)]


def test_claims_share_their_context_in_requests_of_a_bounded_size(theirs):
    grader = scripted(theirs, lambda _, asked: 0.02 if " 37 " in asked else 0.98)
    answer = " ".join(f"Shop {n} opens at nine." for n in range(40))
    for context, sizes in ((CONTEXT, [32, 8]), ("word " * 3000, [3] * 13 + [1])):
        theirs.seen.clear()
        result = grader.faithfulness(answer=answer, context=context, evidence=False)
        assert result.unsupported == ["Shop 37 opens at nine."]
        assert sorted((len(body["questions"]) for *_, body in theirs.seen), reverse=True) == sizes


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
    assert (result.passed, result.warnings) == (True, ())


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
        assert float(row["faithful_supported_share"]) == result.supported_share
        marked = [(line[0] == "✓", line[7:]) for line in row["faithful_claims"].splitlines()]
        assert marked == [(claim.supported, claim.text) for claim in result.claims]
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


def test_a_field_takes_one_column(evaluate, tmp_path, capsys):
    table = write_table(tmp_path / "t.csv", [["a", "b", "c"]], ["context", "first", "second"])
    assert evaluate(table, "--grader", "faithfulness", "--column", "answer=first", "--column", "answer=second") == 2
    assert "both 'first' and 'second'" in capsys.readouterr().err


def test_a_run_of_an_earlier_grader_is_graded_again(evaluate, out, tmp_path):
    table = write_table(tmp_path / "t.csv", [[CONTEXT[0], f"Hello! {TRUE}"]], ["context", "answer"])
    assert evaluate(table, "--grader", "faithfulness") == 0
    stored = json.loads((path := out / "predictions.jsonl").read_text())
    del stored["response"]["metadata"]["x_graders"]
    stored["response"]["answers"]["faithful"] = {"type": "noul", "noul": 0.04, "x_unsupported": ["Hello!"]}
    path.write_text(json.dumps(stored) + "\n")
    assert evaluate(table, "--grader", "faithfulness") == 0
    assert read_table(out / "t.scored.csv")[0]["faithful_skipped"] == "Hello!"


def test_each_grader_loads_the_model_that_is_best_at_it(tiny_folder, monkeypatch, caplog):
    loaded, model = [], schema_head.load(tiny_folder, device="cpu")
    monkeypatch.setattr("schema_head.api.grader.load", lambda name: loaded.append(name) or model)
    grader = Grader()
    assert grader.correctness(answer="A", reference="B").model == "tiny"
    grader.faithfulness(answer=TRUE, context=CONTEXT, evidence=False)
    grader.preference(question="Q", response_a="A", response_b="B")
    assert loaded == ["large", "xl"]
    assert "Grading with xl" in caplog.text


@pytest.mark.parametrize(("name", "model"), [("faithfulness", "large"), ("preference", "xl")])
def test_the_command_does_so_too(evaluate, tmp_path, monkeypatch, capsys, name, model):
    def refuse(_, choice):
        raise SetupError(f"It would load {[spec.name for spec in choice.models]}.")

    monkeypatch.setattr("schema_head.scoring.loading.load", refuse)
    header = ["context", "answer", "question", "response_a", "response_b"]
    assert evaluate(write_table(tmp_path / "t.csv", [header], header), "--grader", name, models=()) == 2
    assert f"It would load ['{model}']" in capsys.readouterr().err


def scripted(theirs, p):
    """A grader whose model gives `p(state, instructions)` to each noul."""

    def script(body):
        asked = body["questions"].items()
        answers = {key: {"type": "noul", "noul": p(body["state"], one["instructions"])} for key, one in asked}
        return 200, {}, {"model": "theirs", "answers": answers}

    theirs.script = script
    return Grader(schema_head.load(theirs.url))


def test_a_claim_knows_its_place(theirs):
    answer = f"Hi there!\n\n## Hours\n- **Sundays:** closed [1]\n\n{FALSE} Bye!"
    grader = scripted(theirs, lambda _, asked: 0.02 if "euros" in asked else 0.98)
    result = grader.faithfulness(answer=answer, context=CONTEXT, evidence=False)
    assert [answer[one.start : one.end] for one in result.claims] == ["**Sundays:** closed", FALSE]
    assert (result.passed, result.unsupported, result.supported_share) == (False, [FALSE], 0.5)
    assert result.skipped == ("Hi there!", "Hours", "[1]", "Bye!")


def test_a_false_sentence_does_not_mark_the_true_one_that_refers_to_it(theirs):
    grader = scripted(theirs, lambda _, asked: 0.02 if "euros" in asked else 0.98)
    assert grader.faithfulness(answer=f"{FALSE} That takes a week.", context=CONTEXT).unsupported == [FALSE]


@pytest.mark.parametrize("doubted", ["That takes a week.", "Returns are free. That takes a week."])
def test_a_pronoun_must_hold_alone_and_with_what_it_refers_to(theirs, doubted):
    grader = scripted(theirs, lambda _, asked: 0.02 if asked == BACKED.format(doubted) else 0.98)
    result = grader.faithfulness(answer="Returns are free. That takes a week.", context=CONTEXT)
    assert result.unsupported == ["That takes a week."]


def test_only_what_the_context_lacks_may_be_called_missing(theirs):
    grader = scripted(theirs, lambda _, instructions: 0.95 if "returns" in instructions else 0.05)
    said = [
        grader.faithfulness(answer=f"The text does not mention {one}.", context=CONTEXT) for one in ("dogs", "returns")
    ]
    assert [one.passed for one in said] == [True, False]
    assert grader.faithfulness(answer="The text does not mention dogs.", context="[]").passed


def test_chunks_saved_as_text_are_read_as_chunks(theirs):
    grader = scripted(theirs, lambda state, _: 0.9 if state["context"] == CONTEXT else 0.1)
    for saved in (repr, json.dumps):
        assert grader.faithfulness(answer=TRUE, context=saved(CONTEXT), evidence=False).passed


def test_an_answer_that_claims_nothing_passes_but_reasoning_alone_is_empty(tiny):
    assert tiny.faithfulness(answer="Hello! How can I help?", context="A.").warnings == ("The answer claims nothing.",)
    assert not tiny.faithfulness(answer="<think>The shop is", context="A.").passed
    assert tiny.correctness(answer="<think>A</think>", reference="A").probability == 0


def test_a_huge_answer_is_refused(tiny):
    with pytest.raises(RequestError, match="1001 claims, and the limit is 1000"):
        tiny.faithfulness(answer="- Dogs wait.\n" * 1001, context="A.")


def test_length_neither_sinks_an_answer_nor_hides_an_invention():
    usual = [verdict.supported(p) for p in (0.97, 0.9, 0.9, 0.8, 0.4)]
    assert verdict.faithful(usual * 20) == pytest.approx(verdict.faithful(usual))
    assert verdict.faithful(usual) > 0.6
    assert verdict.faithful([*[0.999] * 500, verdict.supported(0.1)]) < 0.5
    assert (verdict.faithful([1.0]), round(verdict.faithful([0.0]), 6)) == (1, 0)
