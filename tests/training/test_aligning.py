"""train-head --grader: what it learns from, and what it says of the result."""

import json

import numpy as np
import pytest

import schema_head
import train_head
from schema_head.evaluation import cut_off
from schema_head.grading.base import together
from schema_head.grading.faithfulness import BACKED
from schema_head.grading.table import GRADERS
from tests.grading.rag import HOURS, INVENTED, RETURNS, script
from tests.support import ROOT
from tests.training.tables import write_table

GOOD, BAD = "The aaa aaa aaa is here.", "The ooo ooo ooo is here."


def lessons(theirs, name, label, **row):
    theirs.script = script
    ((_, found, _),) = together(
        [GRADERS[name]().teach(row, label)], schema_head.load(theirs.url)._answerer.outcomes, {}
    )
    return [(body["state"], *labels.values()) for body, labels in found]


def test_a_faithful_answer_teaches_each_claim_and_another_its_weakest(theirs):
    answer = f"Hi! {HOURS} {INVENTED} The text does not mention dogs."
    taught = lessons(theirs, "faithfulness", "true", context=RETURNS, answer=answer)
    assert taught == [({"context": RETURNS}, "true", "true", "false")]
    theirs.script = script
    teaching = GRADERS["faithfulness"]().teach({"context": RETURNS, "answer": f"{HOURS} {INVENTED}"}, "false")
    ((_, [(body, labels)], _),) = together([teaching], schema_head.load(theirs.url)._answerer.outcomes, {})
    assert [(body["questions"][key]["instructions"], label) for key, label in labels.items()] == [
        (BACKED.format(INVENTED), "false")
    ]


def test_a_context_teaches_its_best_chunk_or_all(theirs):
    row = {"question": "Is it free?", "context": [HOURS, RETURNS]}
    found = {label: lessons(theirs, "context_relevance", label, **row) for label in ("true", "false")}
    assert found == {"true": [(RETURNS, "yes")], "false": [(HOURS, "unknown"), (RETURNS, "unknown")]}


def test_a_label_follows_its_request(theirs):
    assert lessons(theirs, "refusal", "true", answer=HOURS) == [({"response": HOURS}, "false")]
    pair = lessons(theirs, "preference", "b", question="Q", response_a="worse", response_b="better")
    assert [state[f"response_{label.lower()}"] for state, label in pair] == ["better", "better"]
    assert {label for _, label in pair} == {"A", "B"}
    assert lessons(theirs, "correctness", "false", reference="R", answer="") == []


@pytest.fixture
def align(tmp_path, tiny_folder):
    def run(rate, rows=None, *flags):
        rows = rows or [[f"Note {n}.", f"Hi! {BAD if n % 2 else GOOD}", not n % 2] for n in range(80)]
        table = write_table(tmp_path / "t.csv", rows, ("retrieved_contexts", "response", "faithful"))
        recipe = (ROOT / "configs" / "grader.toml").read_text().replace("rate = ", f"rate = {rate} # ")
        (config := tmp_path / "recipe.toml").write_text(f'precision = "float32"\n{recipe}')
        given = table, "--grader", "faithfulness", "--from", tiny_folder, "--config", config, *flags
        train_head.main(list(map(str, (*given, "--output", tmp_path / "m"))))
        return tmp_path / "m"

    return run


def test_the_graders_verdicts_change(align, evaluate, tmp_path, out, capsys):
    model = align(5e-3)
    line = next(line for line in capsys.readouterr().out.splitlines() if "held-out labels" in line)
    assert line.endswith("with 12 now.")
    assert line in (model / "README.md").read_text()
    assert line in (model / "report.html").read_text()
    grader = schema_head.Grader(schema_head.load(model))
    assert [grader.faithfulness(answer=one, context="Note 99.", evidence=False).passed for one in (GOOD, BAD)] == [
        True,
        False,
    ]
    assert evaluate(tmp_path / "t.csv", "--grader", "faithfulness", models=[model]) == 0
    assert json.loads((out / "report.json").read_text())["left_out"]["trained"] == 68


def test_a_result_that_is_no_better_is_called_so(align, capsys):
    align(1e-12, [[f"Note {n}.", BAD if n % 2 else GOOD if n else "Hello!", not n % 2] for n in range(80)])
    said, told = capsys.readouterr()
    assert "1 of the labelled rows teach nothing" in told
    assert "This model is no better on these rows" in said
    assert "as it is, faithfulness: " in said


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["A.", GOOD, ""]], "No row has a label in a column 'faithful'"),
        ([["A.", GOOD, "yes"], ["", BAD, "no"]], "line 3: the row has a label, but no context"),
        ([["A.", "Hello!", "yes"], ["B.", "Thanks!", "no"]], "too few of these rows"),
    ],
)
def test_rows_that_teach_nothing_are_refused(align, rows, message):
    with pytest.raises(SystemExit, match=message):
        align(1e-3, rows)


def suggestions(offset, share=0.5, count=40):
    """How often a cut-off is suggested for a grader that ranks well, and whose logits are `offset` too low."""
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        labels = rng.permutation(count) < share * count
        logits = rng.normal(np.where(labels, 1.5, -1.5), 3**0.5) - offset
        found.append(cut_off.suggest(1 / (1 + np.exp(-logits)), labels)["cut_off"])
    return np.mean([one is not None for one in found])


def test_a_cut_off_is_suggested_for_a_skewed_grader_and_hardly_ever_for_a_sound_one():
    assert suggestions(0) <= 0.02
    assert suggestions(3, count=80) >= 0.7


def test_passing_everything_is_never_the_suggestion():
    assert cut_off.suggest(np.linspace(0.1, 0.6, 60), [n % 10 != 5 for n in range(60)])["cut_off"] is None
