"""A table in, a fixed-label model out."""

import csv
import itertools
import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

import eval_head
import train_head
from schema_head import RequestError, load_scorer
from schema_head.training import fitting, stages
from tests.model.test_backbones import ENCODER
from tests.support import CHECKPOINT, ROOT, assert_same, probabilities, score_plain

WORDS = {"billing": "invoice", "sales": "price", "shipping": "parcel"}


def row(number):
    team, urgent = list(WORDS)[number % 3], number % 2
    return [
        f"{WORDS[team]} {WORDS[team]} {'now now' if urgent else 'later later'} {number}",
        team,
        ["No", "yes"][urgent],
    ]


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["text", "team", "urgent"], *rows])
    return path


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A folder with a random BERT, a table, and the shipped recipe cut to one pass."""
    path = tmp_path_factory.mktemp("labels")
    torch.manual_seed(0)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model("bert", **ENCODER)).save_pretrained(
        path / "bert"
    )
    shutil.copy(CHECKPOINT / "tokenizer.json", path / "bert")
    write_table(path / "rows.csv", map(row, range(180)))
    recipe = (ROOT / "configs" / "labels.toml").read_text()
    (path / "recipe.toml").write_text(
        'precision = "float32"\n'
        + recipe.replace("\npasses = ", "\npasses = 1 # ").replace("batch_records = ", "batch_records = 32 # ")
    )
    return path


def train(place, output, *flags, data=None, columns=("team", "urgent")):
    labels = [part for column in columns for part in ("--label-column", column)]
    common = ["--text-column", "text", "--backbone", place / "bert", "--config", place / "recipe.toml"]
    train_head.main(list(map(str, [data or place / "rows.csv", *common, *labels, "--output", output, *flags])))
    return output


@pytest.fixture(scope="module")
def model(place):
    return train(place, place / "model")


@pytest.fixture(scope="module")
def questions(model):
    return json.loads((model / "questions.json").read_text())


@pytest.fixture(scope="module")
def fixed(model):
    return load_scorer(model=model, device="cpu")[0]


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


@pytest.mark.parametrize("call", [4, 8])  # In the first LoRA stage, and in its repeat on all rows.
def test_a_killed_run_goes_on_to_the_same_weights(place, tmp_path, monkeypatch, capsys, call):
    falling = itertools.count(0, -1)  # So that LoRA counts as a help, and is repeated.
    monkeypatch.setattr(stages, "calibrated_loss", lambda _: next(falling))
    model = train(place, tmp_path / "unbroken")
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    calls = []

    def counting(*arguments):
        calls.append(1)
        if len(calls) == call:
            raise KeyboardInterrupt
        return fitting.mean_loss(*arguments)

    monkeypatch.setattr(stages, "mean_loss", counting)
    with pytest.raises(SystemExit, match="Run the same command"):
        train(place, tmp_path / "m")
    assert not (tmp_path / "m").exists()
    train(place, tmp_path / "m")
    assert "Resuming" in capsys.readouterr().err
    assert len(calls) == 5 + 6 + 1
    for file in ("head/schema_head.safetensors", "adapter/adapter_model.safetensors"):
        resumed, unbroken = load_file(tmp_path / "m" / file), load_file(model / file)
        for name in unbroken.keys() - {"scorer.2.bias"}:  # It shifts all logits alike, so its gradient is only noise.
            torch.testing.assert_close(resumed[name], unbroken[name], atol=1e-4, rtol=0)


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
