"""Evaluations of a fixed-label model: texts that are out of its scope, and labels that it lacks."""

import json
import shutil

import pytest

import schema_head
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import FIXTURES
from tests.training.tables import read_table, write_table

FIXED = FIXTURES / "format-4" / "model"
TEXTS = "parcel now", "z" * 60


@pytest.fixture(autouse=True)
def beside_its_backbone(monkeypatch):
    monkeypatch.chdir(FIXTURES / "format-1")


@pytest.fixture
def data(tmp_path):
    return (
        write_table(tmp_path / "t.csv", [(text, "sales") for text in TEXTS], ("text", "team")),
        "--text-column",
        "text",
    )


def test_an_out_of_scope_text_has_a_blank_answer_in_every_table(evaluate, data, out, tiny_folder):
    assert evaluate(*data, models=[FIXED, tiny_folder]) == 0
    inside, outside = read_table(out / "model" / "t.scored.csv")
    assert (inside["team_answer"], inside["team_out_of_scope"]) == ("shipping", "false")
    assert (outside["team_answer"], outside["team_probability"], outside["team_out_of_scope"]) == ("", "", "true")
    (changed,) = [
        one for one in read_table(out / "changed.csv") if (one["text"], one["question"]) == (TEXTS[1], "team")
    ]
    assert (changed["model"], bool(changed["tiny"])) == ("", True)
    frame = schema_head.load(FIXED, device="cpu").predict(TEXTS).to_pandas()
    assert frame[["team_answer", "team_probability"]].isna().to_numpy().tolist() == [[False, False], [True, True]]


def test_a_catch_all_is_an_answer():
    team = json.loads((FIXED / "questions.json").read_text())["team"]
    team["criteria"]["Other"] = None
    frame = schema_head.load(FIXED, device="cpu").predict(TEXTS[1:], {"team": team}).to_pandas()
    assert (frame.team_answer[0], frame.team_out_of_scope[0]) == ("Other", True)


@pytest.mark.parametrize("flags_it_too", [False, True])
def test_a_second_models_answer_is_shown_unless_it_flags_the_text_too(
    evaluate, data, out, tiny_folder, tmp_path, flags_it_too
):
    second = shutil.copytree(FIXED if flags_it_too else tiny_folder, tmp_path / "second")
    assert evaluate(*data, "--escalate-to", second, "--escalate-below", 0, models=[FIXED]) == 0
    assert (read_table(out / "t.scored.csv")[1]["team_answer"] == "") == flags_it_too
    scorer = load(Settings(model=[FIXED], escalate_to=str(second), escalate_below=0.0, device="cpu"))
    frame = schema_head.Model("both", scorer, scorer.models[0].info.questions).predict(TEXTS).to_pandas()
    assert frame.team_answer.isna().tolist() == [False, flags_it_too]


@pytest.mark.parametrize("below", [0.0, 0.7, 1.0])
def test_a_comparisons_escalation_is_the_real_one(evaluate, out, tiny_folder, tmp_path, below):
    rows = [
        (f"{word} {n}", team) for word in (*TEXTS, "invoice") for n, team in enumerate(["sales", "billing", "sales"])
    ]
    data = write_table(tmp_path / "t.csv", rows, ("text", "team")), "--text-column", "text"
    evaluate(*data, models=[FIXED, tiny_folder])
    evaluate(*data, "--escalate-to", tiny_folder, "--escalate-below", below, models=[FIXED], output=tmp_path / "real")
    told, real = (json.loads((folder / "report.json").read_text()) for folder in (out, tmp_path / "real"))
    steps = {step["below"]: step["acc"] for step in told["comparison"]["escalation"]["steps"]}
    assert steps[below] == real["overall"]["clean"]["acc"]


@pytest.mark.parametrize("order", [1, -1])
def test_no_escalation_is_suggested_between_models_with_other_labels(evaluate, data, out, tiny_folder, tmp_path, order):
    questions = json.loads((FIXED / "questions.json").read_text())
    questions["team"]["criteria"]["legal"] = None
    (shutil.copytree(tiny_folder, tmp_path / "wider") / "questions.json").write_text(json.dumps(questions))
    assert evaluate(*data, models=[FIXED, tmp_path / "wider"][::order]) == 0
    found = json.loads((out / "report.json").read_text())["comparison"]["escalation"]
    assert (found["steps"], found["suggested"]) == ([], None)
    assert "has other questions or labels" in (out / "report.html").read_text()
