"""A table in, a fixed-label model out."""

import json

import pytest
import torch
from safetensors.torch import load_file

import eval_head
import train_head
from benchmarks.plain import score_plain
from schema_head import RequestError, load_scorer
from schema_head.model.folder import read_manifest
from schema_head.protocol import parse_request
from schema_head.training import fitting, label_learner, tuning
from schema_head.training.recipe import read_recipe
from tests.support import assert_same, probabilities, request
from tests.training.tables import WORDS, row, train, write_table


@pytest.fixture
def model(label_model):
    return label_model


@pytest.fixture
def questions(label_questions):
    return label_questions


def test_columns_become_questions_that_the_model_answers(model, questions, fixed):
    assert questions == {
        "team": {"type": "choice", "instructions": "What is the team?", "criteria": dict.fromkeys(WORDS)},
        "urgent": {"type": "noul", "instructions": "urgent?"},
    }
    for text, team, urgent in map(row, range(1000, 1012)):
        response = fixed.score({"state": text, "questions": questions})
        assert (response["answers"]["team"]["choice"], response["answers"]["urgent"]["noul"] > 0.5) == (
            team,
            urgent == "yes",
        )
        assert response["metadata"]["x_warnings"] == []
    assert fixed.models[0].info.temperatures.keys() == {"choice", "noul"}
    assert "36 of 36 rows scored" in (model / "report.html").read_text()


def test_a_request_computes_only_its_state(questions, fixed, monkeypatch):
    backbone, read = fixed.models[0].predictor.shared.backbone, []
    prefill = backbone.prefill
    monkeypatch.setattr(backbone, "prefill", lambda blocks, taps, _: read.extend(blocks) or prefill(blocks, taps))
    response = fixed.score({"state": "parcel", "questions": questions, "options": {"permutations": 3}})
    assert [len(block.ids) for block in read] == [response["usage"]["input_tokens"]]


def test_batches_and_long_states_agree_with_the_plain_path(questions, fixed):
    bodies = [{"state": state, "questions": questions} for state in ("", "price", "parcel now. " * 300)]
    responses = fixed.score_many(bodies)
    assert responses[2]["usage"]["input_tokens"] > 512  # More than the backbone has positions.
    for response, body in zip(responses, bodies, strict=True):
        assert_same(response, score_plain(fixed, body))


def test_options_may_be_reordered_and_narrowed(questions, fixed):
    def ask(*names):
        question = {"type": "choice", "criteria": dict.fromkeys(names)}
        return fixed.score({"state": "a 7", "questions": {"any id": question}, "options": {"temperature": 5}})

    full = ask(*WORDS)
    assert_same(ask("shipping", "billing", "sales"), full)
    billing, _, shipping = probabilities(full).values()
    assert ask("shipping", "billing")["answers"]["any id"]["probabilities"]["billing"] == pytest.approx(
        billing / (billing + shipping), abs=1e-4
    )


@pytest.mark.parametrize(
    ("key", "question", "code", "cause"),
    [
        ("team", {"type": "choice", "criteria": {"billing": None, "legal": None}}, "unknown_label", "label 'legal'"),
        ("tone", {"type": "choice", "criteria": {"calm": None, "cross": None}}, "unknown_question", "'tone' is none"),
        ("spam", {"type": "noul", "instructions": "Is it spam?"}, "unknown_question", "'team' .a choice."),
        ("team", {"type": "score", "criteria": ["low", "high"]}, "unknown_question", "answers only"),
    ],
)
def test_what_it_never_learned_is_refused(fixed, key, question, code, cause):
    with pytest.raises(RequestError, match=cause) as caught:
        fixed.score({"state": "a", "questions": {key: question}})
    assert (caught.value.code, caught.value.status) == (code, 422)


def test_other_wording_is_answered_with_a_warning(fixed):
    response = fixed.score({"state": "a", "questions": {"urgent": {"type": "noul", "instructions": "Can it wait?"}}})
    assert "ignores the wording" in response["metadata"]["x_warnings"][0]


def test_given_questions_supply_levels_and_an_unseen_one_warns(place, tmp_path, capsys):
    question = {"type": "score", "instructions": "How far along?", "criteria": [*WORDS, "done"]}
    (tmp_path / "q.json").write_text(json.dumps({"stage": question}))
    output = train(place, tmp_path / "m", "--questions", tmp_path / "q.json", columns=["team"])
    assert "No row has '3'" in capsys.readouterr().err
    scorer, _ = load_scorer(model=output)
    response = scorer.score({"state": row(1001)[0], "questions": {"stage": question}})
    assert response["answers"]["stage"]["probabilities"]["2"] > 0.5
    assert "no training row had the label '3'" in response["metadata"]["x_warnings"][0]
    with pytest.raises(RequestError, match="only on the levels"):
        scorer.score({"state": "a", "questions": {"stage": question | {"criteria": question["criteria"][::-1]}}})


def test_evaluation_warns_of_rows_that_were_trained_on(model, tmp_path, capsys):
    rows = [row(1), [row(2)[0].upper(), *row(2)[1:]], row(1000)]
    flags = [
        "--model",
        model,
        "--text-column",
        "text",
        "--output",
        tmp_path / "o",
    ]
    assert eval_head.main(list(map(str, [write_table(tmp_path / "t.csv", rows), *flags]))) == 0
    assert "Warning on 2 of the rows: The model was trained on" in capsys.readouterr().err


@pytest.mark.parametrize("call", [7, 10])  # After three timed steps: in the measured stage, and in that on all rows.
def test_a_killed_run_goes_on_to_the_same_weights(place, model, tmp_path, monkeypatch, capsys, call):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    calls, loss = [], tuning.ByLabel.loss

    def counting(*arguments):
        calls.append(1)
        if len(calls) == call:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(tuning.ByLabel, "loss", counting)
    with pytest.raises(SystemExit, match="Run the same command"):
        train(place, tmp_path / "m")
    assert not (tmp_path / "m").exists()
    train(place, tmp_path / "m")
    assert "Resuming" in capsys.readouterr().err
    assert len(calls) == 3 + 5 + 2 + 1
    assert_same_weights(tmp_path / "m", model)


def assert_same_weights(first, second):
    for file in ("head/label_term.safetensors", "adapter/adapter_model.safetensors"):
        torch.testing.assert_close(load_file(first / file), load_file(second / file), atol=1e-4, rtol=0)


def test_texts_that_are_read_in_several_passes_give_the_same_gradient(place, model, monkeypatch):
    recipe = read_recipe(place / "recipe.toml").model_copy(update={"backbone": read_manifest(model).backbone})
    learner = label_learner.make_label_learner(recipe, read_manifest(model).questions, None, torch.device("cpu"), print)
    texts = [learner.encoder.windows(parse_request(request(text))) for text in ("price", "parcel now. " * 300, "a b")]
    parameters, found = [one for one in learner.extract.backbone.module.parameters() if one.requires_grad], []
    for tokens in (10_000, 10):
        monkeypatch.setattr(label_learner, "PASS_TOKENS", tokens)
        found.append(torch.autograd.grad(learner.vectors(texts)[:, 0].sum(), parameters))
    assert any(part.any() for part in found[0])
    torch.testing.assert_close(*found)


def test_each_row_is_tokenised_once(place, tmp_path, monkeypatch):
    read, windows = [], label_learner.LabelLearner.windows
    monkeypatch.setattr(label_learner.LabelLearner, "windows", lambda self, one: read.append(one) or windows(self, one))
    rows = [*map(row, range(12)), [row(12)[0], "", ""]]
    assert (train(place, tmp_path / "m", data=write_table(tmp_path / "t.csv", rows)) / "label-next.csv").exists()
    assert sorted(one.request.state for one in read) == sorted(text for text, *_ in rows)


def test_tuning_that_does_harm_is_undone(place, tmp_path, capsys):
    (tmp_path / "r.toml").write_text((place / "recipe.toml").read_text().replace("\nrate = ", "\nrate = 0.3 # "))
    model = train(place, tmp_path / "m", "--config", tmp_path / "r.toml")
    assert "was undone" in capsys.readouterr().err
    assert not (model / "adapter").exists()
    assert load_scorer(model=model)[0].score({"state": row(1001)[0]})["answers"]["team"]["choice"] == "shipping"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([["a", "billing", "no"], ["b", "billing", "yes"]], "Every label of 'team' is 'billing'"),
        ([["a", "", "no"], ["b", "", "yes"]], "No row has a label in the column 'team'"),
        ([[f"t{n}", f"l{n}", "no"] for n in range(300)], "line 257: .* more than 255"),
        ([row(0), row(1), *[["", "sales", "no"]] * 8], "3 more rows cannot be used"),
    ],
)
def test_faults_of_the_labels_are_named(place, tmp_path, rows, cause):
    with pytest.raises(SystemExit, match=cause):
        train(place, tmp_path / "m", data=write_table(tmp_path / "t.csv", rows))
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_fixed_label_model_is_not_continued(place, model, tmp_path):
    with pytest.raises(SystemExit, match="is a fixed-label model"):
        train_head.main(
            [str(place / "rows.csv"), "--label-column", "team", "--from", str(model), "--output", str(tmp_path)]
        )
