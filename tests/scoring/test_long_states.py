"""Long states through whole models."""

import json

import numpy as np
import pytest

import eval_head
import schema_head
from schema_head.evaluation.predictions import read_predictions
from schema_head.model.combining import combine
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.render.test_long_states import buried
from tests.support import QUESTIONS, SELECTIVE, SMALL_TEMPLATE, assert_same, request, score_plain, write_model

ROOMS = ["attic", "shed"]
DIARY = [f"On day {n} the crew checked pump {n % 7}, logged the readings and went home." for n in range(230)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, t5_snapshot):
    template = SMALL_TEMPLATE.model_copy(update=SELECTIVE | {"options_apart": True})
    return write_model(tmp_path_factory.mktemp("long") / "m", t5_snapshot, template=template)


@pytest.mark.parametrize("read_all", [False, True])
def test_batch_mates_and_other_questions_change_nothing(folder, read_all):
    scorer, _ = schema_head.load_scorer(model=folder, device="cpu")
    bodies = [request(state, permutations=2, read_all=read_all) for state in (buried(), "Late.", buried()[:760])]
    for body, response in zip(bodies, scorer.score_many(bodies), strict=True):
        assert_same(response, score_plain(scorer, body))
        for key, question in QUESTIONS.items():
            assert_same(
                scorer.score(body | {"questions": {key: question}}), {"answers": {key: response["answers"][key]}}
            )


def test_lists_and_files_can_read_all(folder, tmp_path, monkeypatch):
    model = schema_head.load(folder, device="cpu")
    some, every = (model.predict([buried()], {"q": QUESTIONS["urgent"]}, read_all=flag)[0] for flag in (False, True))
    assert (len(some.warnings), every.warnings) == (1, ())

    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)
    (tmp_path / "d.jsonl").write_text(json.dumps(request(buried(), {"q": QUESTIONS["urgent"]})))
    flags = [*map(str, [tmp_path / "d.jsonl", "--model", folder, "--output", tmp_path / "o", "--device", "cpu"])]
    assert (eval_head.main([*flags, "--read-all"]), eval_head.main(flags)) == (0, 2)  # The second is another run.
    (line,) = read_predictions(tmp_path / "o" / "predictions.jsonl")
    assert line["response"]["answers"]["q"]["noul"] == pytest.approx(every.answers["q"].noul, abs=1e-4)


@pytest.mark.parametrize("usual", [[0.0, 5.0], [5.0, 0.0]])
@pytest.mark.parametrize("place", [0, 7])
def test_the_one_reading_that_differs_decides(usual, place):
    logits = np.array([[usual]] * 10)
    logits[place] = np.array(usual[::-1]) / 2
    assert combine(logits) == pytest.approx(logits[place], abs=0.01)


@pytest.mark.parametrize("place", [115, *(pytest.param(end, marks=pytest.mark.full) for end in (0, 230))])
def test_the_default_model_finds_one_sentence_in_four_thousand_tokens(server, place):
    rooms = {"type": "choice", "instructions": "Where is the spare valve?", "criteria": dict.fromkeys(ROOMS)}
    model = schema_head.load(server["serving"])
    states = [" ".join([*DIARY[:place], f"We put the spare valve in the {room}.", *DIARY[place:]]) for room in ROOMS]
    result = model.predict(states, {"q": rooms})
    assert [row.answers["q"].choice for row in result] == ROOMS
    assert "left out" in result[0].warnings[0]


def test_the_state_cache_says_that_it_is_of_no_use(folder, caplog):
    load(Settings(model=[folder], device="cpu", cache_tokens=100))
    assert "--cache-tokens does not serve" in caplog.text
