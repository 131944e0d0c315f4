"""Texts that are out of scope, and models that describe themselves and change."""

import json

import pytest

import eval_head
import schema_head
from schema_head import RequestError
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import running_server
from tests.training.tables import UNRELATED, WORDS, read_table, row, train, write_table


def ask(scorer, state, *names):
    return scorer.score({"state": state, "questions": {"team": {"type": "choice", "criteria": dict.fromkeys(names)}}})


def test_few_rows_like_the_trained_ones_are_flagged_and_another_text_is(fixed):
    responses = fixed.score_many([{"state": row(n)[0]} for n in range(180, 200)] + [{"state": UNRELATED}])
    *alike, other = (one["answers"]["team"] for one in responses)
    assert sum(one["x_out_of_scope"] for one in alike) <= 5
    assert other["x_out_of_scope"] is True
    assert other["x_out_of_scope_score"] > 1
    assert "x_out_of_scope" not in responses[0]["answers"]["urgent"]


@pytest.mark.parametrize("name", ["other", "None", "none_of_the_above"])
def test_a_catch_all_wins_just_where_the_text_is_flagged(fixed, name):
    for state, choice in ((UNRELATED, name), (row(50)[0], "shipping")):
        response = ask(fixed, state, name, *WORDS)
        answer = response["answers"]["team"]
        assert (answer["choice"], answer["x_out_of_scope"]) == (choice, choice == name)
    assert response["metadata"]["x_warnings"] == []


@pytest.mark.parametrize("names", [("billing", "other", "none"), ("other",)])
def test_a_catch_all_stands_alone_among_trained_labels(fixed, names):
    with pytest.raises(RequestError, match="may add one catch-all"):
        ask(fixed, "a", *names)


def test_a_missing_label_that_would_have_won_gets_a_warning(fixed):
    (warning,) = ask(fixed, row(50)[0], "billing", "sales")["metadata"]["x_warnings"]
    assert "'shipping' would have won" in warning
    assert ask(fixed, row(50)[0], "billing", "shipping")["metadata"]["x_warnings"] == []
    assert ask(fixed, row(50)[0], "billing", "other")["answers"]["team"]["choice"] == "other"


def test_a_flagged_text_is_escalated_and_gets_the_second_models_answer(
    label_model, tiny_folder, scorer, label_questions
):
    both = load(Settings(model=[label_model], escalate_to=str(tiny_folder), escalate_below=0.01, device="cpu"))
    body = {"state": UNRELATED, "questions": {"team": label_questions["team"]}}
    answer = both.score(body)["answers"]["team"]
    assert (answer["x_model"], answer["x_out_of_scope"]) == ("tiny", True)
    assert answer["probabilities"] == pytest.approx(scorer.score(body)["answers"]["team"]["probabilities"], abs=1e-4)
    assert both.score(body | {"state": row(50)[0]})["answers"]["team"]["x_model"] == "model"


def test_no_threshold_accepts_a_flagged_row(label_model, label_questions, evaluate, out, tmp_path):
    (tmp_path / "q.json").write_text(json.dumps({"team": label_questions["team"]}))
    rows = [row(n) for n in range(180, 280)] + [[f"{UNRELATED} {n}", "sales", "no"] for n in range(50)]
    flags = "--text-column", "text", "--questions", tmp_path / "q.json", "--max-error", 0.5
    assert evaluate(write_table(tmp_path / "t.csv", rows), *flags, models=[label_model]) == 0
    flagged = [one["team_out_of_scope"] == "true" for one in read_table(out / "t.scored.csv")]
    assert all(flagged[100:])
    overall = json.loads((out / "report.json").read_text())["threshold"]["overall"]
    assert overall["coverage"] == pytest.approx(flagged.count(False) / 150)


def test_a_data_frame_has_the_flag(label_model):
    frame = schema_head.load(label_model).predict([row(50)[0], UNRELATED]).to_pandas()
    assert list(frame.team_out_of_scope) == [False, True]


def test_the_route_gives_the_questions_and_a_request_may_leave_them_out(make_client, fixed, label_questions, client):
    own = make_client(fixed)
    given = own.get("/v1/questions").json()["questions"]
    assert given["team"] == label_questions["team"]
    first, second = (own.post("/v1/systemone", json={"state": "price"} | more) for more in ({}, {"questions": given}))
    assert first.json()["answers"] == second.json()["answers"]
    assert own.get("/v1/questions?model=nobody").status_code == 404
    assert client.get("/v1/questions").json()["questions"] == {}
    assert client.post("/v1/systemone", json={"state": "price"}).status_code == 422


def test_the_card_lists_the_labels_and_a_request_that_works(label_model, fixed):
    card = (label_model / "README.md").read_text()
    assert "`team`, a choice: `billing`, `sales`, `shipping`" in card
    assert fixed.score(json.loads(card.partition("-d '")[2].partition("'")[0]))["answers"].keys() == {"team", "urgent"}


@pytest.mark.parametrize("remote", [False, pytest.param(True, marks=pytest.mark.full)])
def test_two_versions_are_each_scored_on_their_own_labels(place, label_model, evaluate, out, tmp_path, remote):
    legal = [[f"lawyer lawyer now now {n}", "legal", "yes"] for n in range(41)]
    newer = train(place, tmp_path / "newer", data=write_table(tmp_path / "t.csv", [*map(row, range(120)), *legal[1:]]))
    arguments = write_table(tmp_path / "test.csv", [row(190), row(191), legal[0]]), "--text-column", "text"
    if remote:
        with running_server("--model", label_model, "--model", newer) as server:
            flags = "--url", server["serving"], "--model=model", "--model=newer", "--output", out
            assert eval_head.main(list(map(str, (*arguments, *flags)))) == 0
    else:
        assert evaluate(*arguments, models=[label_model, newer]) == 0
    (changed,) = [one for one in read_table(out / "changed.csv") if one["question"] == "team"]
    assert (changed["text"], changed["label"], list(changed.values())[-1]) == (legal[0][0], "legal", "legal")
    folders = json.loads((out / "report.json").read_text())["folders"].values()
    reports = [json.loads((out / folder / "report.json").read_text()) for folder in folders]
    assert [one["overall"]["tasks"]["team"]["acc"] for one in reports] == pytest.approx([2 / 3, 1])
