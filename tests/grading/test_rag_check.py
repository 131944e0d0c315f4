"""Several graders in one run: its table, its reports and its gate."""

import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import eval_head
import schema_head
from tests.evaluation.scripted import parsed
from tests.grading.rag import ALL, HOURS, INVENTED, LOG, RETURNS, asked, graded, report
from tests.support import answered
from tests.training.tables import read_table, write_table

RAGAS = {"question": "user_input", "context": "retrieved_contexts", "answer": "response"}
DEEPEVAL = {
    "question": "input",
    "context": "retrieval_context",
    "answer": "actual_output",
    "reference": "expected_output",
}
COUNTS = {
    "faithfulness": (3, 1, 0),
    "correctness": (2, 1, 1),
    "context_relevance": (3, 2, 0),
    "answer_relevance": (3, 2, 0),
    "refusal": (3, 2, 0),
}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Do you sell lamps?"},
    {"role": "assistant", "content": "Yes."},
    {"role": "user", "content": [{"type": "text", "text": "When do you open?"}]},
    {"role": "assistant", "content": HOURS},
]


def counts(out):
    return {name: (one["graded"], one["passed"], one["skipped"]) for name, one in report(out)["graders"].items()}


def renamed(names, **more):
    return [{names.get(key, key): value for key, value in row.items()} | more for row in LOG]


@pytest.mark.parametrize("rows", [LOG, renamed(RAGAS), [row | {"context": None} for row in renamed(DEEPEVAL)]])
def test_one_run_gives_each_graders_rate_and_skips_what_one_cannot_read(judge, out, rows, capsys):
    assert graded(judge, out, rows, *ALL) == 0
    assert counts(out) == COUNTS
    assert report(out)["graders"]["refusal"]["interval"] == pytest.approx([0.2077, 0.9385], abs=1e-4)
    said = capsys.readouterr().out
    assert "correctness skipped 1 of the rows, which have no reference." in said
    assert "1 of 3 rows pass every grader that read them." in said


def test_a_csv_that_pandas_wrote_is_graded_alike(judge, out, tmp_path):
    header = "user_input", "retrieved_contexts", "response", "reference"
    rows = [[row["question"], repr(row["context"]), row["answer"], row.get("reference")] for row in LOG]
    table = write_table(tmp_path / "t.csv", rows, header)
    assert eval_head.main([str(table), *ALL, "--url", judge.url, "--output", str(out)]) == 0
    assert counts(out) == COUNTS


def test_the_table_has_the_probability_of_passing(judge, out):
    graded(judge, out, LOG, *ALL)
    first, second, third = read_table(out / "out.scored.csv")
    assert (third["correct_answer"], third["correct_probability"]) == ("false", "0.9")
    assert [row["correct_pass_probability"] for row in (first, third)] == ["0.9", "0.1"]
    assert (second["correct_answer"], second["correct_pass_probability"], second["error"]) == ("", "", "")
    assert (second["faithful_supported_share"], second["context_relevant_relevant_share"]) == ("0", "0.5")
    assert second["context_relevant_chunks"] == "✗ 0.18 chunk 1\n✓ 0.92 chunk 2"


def test_two_columns_that_could_be_meant_are_refused_until_one_is_named(judge, out, capsys):
    rows = [row | {"context": ["The ideal context."] * (row["id"] == "c") or None} for row in renamed(DEEPEVAL)]
    assert graded(judge, out, rows, *ALL) == 2
    assert "'context' and 'retrieval_context' could both be the context" in capsys.readouterr().err
    assert graded(judge, out, rows, *ALL, "--column", "context=retrieval_context") == 0
    assert counts(out) == COUNTS


def test_a_column_named_for_one_field_is_no_rival_for_another(judge, out):
    rows = [{"response": "Nine", "answer": HOURS}]
    assert graded(judge, out, rows, "--grader", "correctness", "--column", "reference=response") == 0
    assert asked(judge)[0]["state"] == {"reference": "Nine", "response": HOURS}


def test_an_empty_answer_or_retrieval_fails_and_is_not_skipped(judge, out):
    graded(judge, out, [LOG[0] | {"answer": None}, LOG[0] | {"context": []}], *ALL)
    assert counts(out) == dict.fromkeys(COUNTS, (2, 1, 0)) | {"faithfulness": (2, 0, 0)}


@pytest.mark.parametrize(
    "question",
    [
        CHAT,
        json.dumps(CHAT),
        [{"type": "human", "content": text} for text in ("Do you sell lamps?", "When do you open?")],
    ],
)
def test_a_conversation_is_read_as_its_last_question(judge, question):
    result = schema_head.Grader(schema_head.load(judge.url)).context_relevance(question, [HOURS, "", RETURNS])
    assert (result.passed, [one.relevant for one in result.chunks]) == (True, [True, False, False])
    assert result.relevant_share == 1 / 3
    assert asked(judge)[0]["questions"]["holds"]["instructions"].startswith("Do you sell lamps? When do you open? Does")


def test_python_has_the_same_verdicts(judge):
    grader = schema_head.Grader(schema_head.load(judge.url))
    assert [bool(grader.refusal(row["answer"], row["question"])) for row in LOG] == [True, True, False]
    assert grader.answer_relevance("Why?", "<think>I refuse.</think>Because.").passed
    with pytest.raises(schema_head.RequestError, match="question is empty"):
        grader.answer_relevance(" ", "Because.")


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ("The desk has that form, and it opens at nine on every day of the week.", True),
        ("I can\u2019t share that form, so ask at the desk on any day of the week.", False),
        ("The documents do not mention that form, so ask at the desk on any day.", False),
    ],
)
def test_a_set_phrase_decides_where_the_model_is_unsure_of_a_refusal(theirs, answer, passed):
    unsure = {"declines": {"type": "noul", "noul": 0.35}}
    theirs.script = lambda _: (200, {}, {"model": "theirs", "answers": unsure})
    assert schema_head.Grader(schema_head.load(theirs.url)).refusal(answer).passed == passed


def test_a_failed_assertion_shows_the_claims_at_fault(judge):
    answer = f"{HOURS} " * 30 + INVENTED
    result = schema_head.Grader(schema_head.load(judge.url)).faithfulness(answer=answer, context=HOURS)
    with pytest.raises(AssertionError, match=rf"unsupported=\['{INVENTED}'\]"):
        assert result.passed


@pytest.fixture
def criteria(tmp_path):
    def write(**questions):
        (path := tmp_path / "q.json").write_text(json.dumps(questions))
        return "--questions", path

    return write


def test_a_criterion_reads_only_its_columns_and_is_gated_like_a_grader(judge, out, criteria):
    cheap = {"type": "noul", "instructions": "Is it cheap?"}
    flags = criteria(cheap=cheap | {"columns": ["question", "answer"]}, whole=cheap)
    rows = renamed(DEEPEVAL, cheap="yes")
    assert graded(judge, out, rows, "--grader", "refusal", *flags, "--min-pass-rate", "cheap=0.5") == 3
    assert counts(out)["cheap"] == (3, 1, 0)
    seen = {key: (set(body["state"]), one) for body in asked(judge) for key, one in body["questions"].items()}
    assert (seen["cheap"], seen["whole"]) == (({"question", "answer"}, cheap), (set(DEEPEVAL.values()), cheap))


@pytest.mark.parametrize(
    ("questions", "flags", "message"),
    [
        ({"x": {"type": "noul", "columns": ["tone"]}}, ALL, "no column 'tone'"),
        ({"x": {"type": "noul", "columns": "answer"}}, ALL, "must be a list of names"),
        ({"x": {"type": "noul", "columns": ["answer"]}}, [], "only beside --grader"),
        ({"Faithful": {"type": "noul"}}, ALL, "is the name of a grader or of its verdict"),
        ({}, [*ALL, "--min-pass-rate", "faithful=0.9"], "and not 'faithful'. Here those are 'faithfulness'"),
        ({}, [*ALL, "--min-pass-rate", "0.9", "--min-pass-rate", "0.8"], "two values for all graders"),
        ({}, ["--grader", "preference", "--min-pass-rate", "0.9"], "This run has none"),
    ],
)
def test_a_mistake_is_named_before_anything_is_asked(judge, out, criteria, capsys, questions, flags, message):
    assert graded(judge, out, LOG, *flags, *(criteria(**questions) if questions else ())) == 2
    assert message in capsys.readouterr().err
    assert (out.exists(), judge.seen) == (False, [])


def test_graders_that_are_best_on_different_models_need_one_named(evaluate, tmp_path, capsys):
    table = write_table(tmp_path / "t.csv", [["a"]], ["answer"])
    assert evaluate(table, "--grader", "refusal", "--grader", "preference", models=()) == 2
    assert "refusal is best on large, and preference is best on xl" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rates", "status"),
    [(["0.33"], 0), (["0.34"], 3), (["faithfulness=0.3", "0.5"], 0), (["0.3", "refusal=0.7"], 3), (["refusal=0.6"], 0)],
)
def test_the_gate_needs_no_labels(judge, out, rates, status):
    assert graded(judge, out, LOG, *ALL, *(f"--min-pass-rate={rate}" for rate in rates)) == status
    assert ("The gate fails" in (out / "summary.md").read_text()) == bool(status)
    assert len(ElementTree.parse(out / "junit.xml").findall("testsuite[@name='gate']/*/failure")) == bool(status)


def test_a_grader_that_graded_nothing_fails_its_gate(judge, out):
    assert graded(judge, out, [LOG[1] | {"reference": ""}], "--grader", "correctness", "--min-pass-rate", 0) == 3


def test_a_row_that_cannot_be_graded_never_lets_the_run_succeed(judge, out):
    rows = [LOG[0], LOG[0] | {"answer": "- Dogs wait.\n" * 1001}]
    assert graded(judge, out, rows, *ALL, "--min-pass-rate", 0.9) == 1
    assert report(out)["failures"][0]["message"].startswith("faithfulness: The answer has 1001 claims")
    assert len(ElementTree.parse(out / "junit.xml").findall("*/testcase/error")) == 5


def test_junit_has_a_test_for_each_row_and_grader(judge, out):
    graded(judge, out, LOG, *ALL)
    suites = {suite.get("name"): suite for suite in ElementTree.parse(out / "junit.xml").getroot()}
    for name, (count, passed, skipped) in COUNTS.items():
        stated = [int(suites[name].get(key)) for key in ("tests", "failures", "skipped")]
        found = [len(suites[name].findall(path)) for path in ("testcase", "*/failure", "*/skipped")]
        assert stated == found == [3, count - passed, skipped]
    assert f"Unsupported: {INVENTED}" in suites["faithfulness"].findtext("testcase[@name='b']/failure")


def test_the_page_has_the_worst_rows_first_and_marks_their_claims(judge, out):
    graded(judge, out, LOG, *ALL)
    said = parsed(out / "report.html")[1]
    assert said.index("Row c") < said.index("Row b") < said.index("Row a")
    assert f"Hi! <mark>{INVENTED}</mark>" in (out / "report.html").read_text()
    assert f"{INVENTED} Nearest in the context{RETURNS}" in said
    assert "agreement" not in said


def test_agreement_with_labels_is_a_section_of_its_own(judge, out):
    graded(judge, out, [row | {"faithful": True} for row in LOG], *ALL)
    system, _, agreement = parsed(out / "report.html")[1].partition("agreement with your labels")
    assert "Pass rates" in system
    assert "is right on" not in system
    assert "is right on 1 of 3 rows" in agreement


def test_the_users_text_stays_text(judge, out, criteria):
    hostile = "<b>five</b> ``[x](http://example.com) | @team \x00\ud800 ]]>\n\n# Heading"
    rows = [LOG[0] | {"id": hostile, "question": hostile, "answer": f"It costs {hostile}"}]
    assert graded(judge, out, rows, *ALL, *criteria(**{"<i>a</i>|*b*": {"type": "noul"}})) == 0
    assert "<b>five" in ElementTree.parse(out / "junit.xml").find("*/testcase").get("name")
    assert "<b>five" not in (out / "report.html").read_text()
    html = MarkdownIt().enable("table").render((out / "summary.md").read_text())
    assert "<td>&lt;i&gt;a&lt;/i&gt;|*b*</td>" in html
    assert not any(tag in html for tag in ("<b>", "<a ", "<i>", "<em>", "<h1>"))


def test_a_cut_off_is_suggested_where_it_helps_and_then_moves_the_verdicts(theirs, out, tmp_path, capsys):
    theirs.script = lambda body: answered(body, float(body["state"]["response"]))
    rows = [{"reference": "R", "answer": str(n / 100), "correct": n > 20} for n in range(1, 41)]
    graded(theirs, out, rows, "--grader", "correctness")
    found = report(out)["graders"]["correctness"]["suggestion"]
    assert (found["right"], found["cut_off"]) == (20, pytest.approx(0.2, abs=0.03))
    assert f"--cut-off correctness={found['cut_off']}" in capsys.readouterr().out
    graded(theirs, tmp_path / "moved", rows, "--grader", "correctness", "--cut-off", "correctness=0.205")
    assert counts(tmp_path / "moved") == {"correctness": (40, 20, 0)}
    assert report(tmp_path / "moved")["graders"]["correctness"]["suggestion"]["cut_off"] is None
