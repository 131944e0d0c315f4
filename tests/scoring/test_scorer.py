import dataclasses
import json
import math

import numpy as np
import pytest
import torch

import schema_head
from benchmarks.plain import score_plain
from schema_head import RequestError, load_scorer
from schema_head.model import passes
from schema_head.model.backbones import t5, tiles
from schema_head.protocol.request import Options, parse_request
from schema_head.scoring.answers import answer
from schema_head.scoring.scorer import HeadScorer
from tests.support import (
    LISTED_TEMPLATE,
    QUESTIONS,
    assert_differ,
    assert_same,
    choice,
    probabilities,
    request,
    write_model,
)

LONG = " ".join(f"The box {n} is of size {n * 7}." for n in range(40))
BODIES = {
    "short": request(),
    "rotated": request(permutations=5),
    "empty state": request(None),
    "windows": request(LONG, permutations=2),
    "groups": request(LONG, {"q": choice(30), **QUESTIONS}, permutations=3),
    "single options": request(questions={"a": choice(1), "b": {"type": "score", "criteria": [None]}}),
    "long question": request(questions={"q": {"type": "noul", "instructions": LONG}}),
    "twins": request(questions={"q": {"type": "choice", "criteria": {"a_b": None, "a b": None, "c": None}}}),
    "equal groups": request(questions={"q": {"type": "score", "criteria": ["same"] * 8}}),
}


@pytest.mark.parametrize("name", BODIES)
def test_the_fast_path_agrees_with_the_plain_path(scorer, name):
    assert_same(scorer.score(BODIES[name]), score_plain(scorer, BODIES[name]))


@pytest.fixture(scope="module")
def listed(tmp_path_factory, t5_snapshot):
    return load_scorer(model=write_model(tmp_path_factory.mktemp("m") / "m", t5_snapshot, template=LISTED_TEMPLATE))[0]


def test_listed_options_agree_with_the_plain_path(listed):
    bodies = (BODIES | {"groups": request(LONG[:200], {"q": choice(30), **QUESTIONS}, permutations=3)}).values()
    for response, body in zip(listed.score_many(bodies), bodies, strict=True):
        assert_same(response, score_plain(listed, body))


def test_the_order_of_options_apart_moves_nothing(scorer, listed):
    forward = choice(30)
    backward = {**forward, "criteria": dict(reversed(forward["criteria"].items()))}
    for state in ("The box is of size 7.", LONG):
        bodies = [request(state, {"q": question}) for question in (forward, backward)]
        assert_same(*scorer.score_many(bodies))
        assert_differ(*listed.score_many(bodies))


def test_memory_bounds_change_no_answer(scorer, monkeypatch):
    whole = scorer.score(BODIES["groups"])
    monkeypatch.setattr(passes, "PASS_TOKENS", 50)
    monkeypatch.setattr(tiles, "KEPT_BIAS_PAIRS", 0)
    monkeypatch.setattr(tiles, "TILE_PAIRS", 2000)
    monkeypatch.setattr(tiles, "TILE_QUERIES", 24)
    monkeypatch.setattr(tiles, "WHOLE_TOKENS", 20)
    monkeypatch.setattr(t5, "FEED_FORWARD_ROWS", 7)
    assert_same(scorer.score(BODIES["groups"]), whole)


def test_the_answer_depends_on_the_state_and_the_rotation(scorer):
    assert_differ(scorer.score(request()), scorer.score(request("Thanks, all is well.")))
    assert_differ(scorer.score(request()), scorer.score(request(permutations=2)))


def test_other_questions_and_ids_move_nothing(scorer):
    together = scorer.score(request(LONG, {"extra": choice(40), **dict(reversed(QUESTIONS.items()))}, permutations=2))
    for key, question in QUESTIONS.items():
        alone = scorer.score(request(LONG, {"renamed": question}, permutations=2))
        assert_same(alone, {"answers": {"renamed": together["answers"][key]}})


def test_batch_mates_move_nothing(scorer):
    plans = [scorer.plan(body) for body in BODIES.values()]
    logits = scorer.run(plans)
    for plan, body, many in zip(plans, BODIES.values(), scorer.score_many(BODIES.values()), strict=True):
        assert_same(scorer.respond(plan, logits), scorer.score(body))
        assert_same(many, scorer.score(body))


def test_batches_obey_both_budgets(scorer):
    plans = [scorer.plan(request()) for _ in range(5)]
    tokens = plans[0].encoded.input_tokens

    def sizes(**limits):
        limited = HeadScorer(scorer.models, dataclasses.replace(scorer.settings, **limits))
        return [len(batch) for batch in limited.batches(plans)]

    assert sizes(max_batch_tokens=2 * tokens) == [2, 2, 1]
    assert sizes(max_batch_tokens=1) == [1] * 5
    assert sizes(max_batch_requests=3) == [3, 2]


def test_key_order_never_matters(scorer):
    assert_same(scorer.score(request({"a": 1, "b": "x"})), scorer.score(request({"b": "x", "a": 1})))


def test_temperatures_multiply_and_spare_the_logprobs(scorer, tiny_folder, tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"temperature_by_type": {"choice": 2}}))
    warm, _ = load_scorer(model=tiny_folder, temperature_file=tmp_path / "t.json", device="cpu")
    rows = scorer.score(request(permutations=3, return_logprobs=True))["answers"]["team"]["logprobs"]
    for scaling, divisor in ((True, 6), (False, 2)):
        response = warm.score(request(permutations=3, return_logprobs=True, temperature=3, temperature_scaling=scaling))
        expected = (torch.tensor([list(row.values()) for row in rows]) / divisor).softmax(1).mean(0)
        assert list(response["answers"]["team"]["probabilities"].values()) == pytest.approx(expected.tolist(), abs=1e-6)
        assert response["answers"]["team"]["logprobs"] == rows
        assert response["metadata"]["temperature"] == divisor / 2


@pytest.mark.parametrize("temperature", [1e-307, 1e308])
def test_extreme_temperatures_give_distributions(scorer, temperature):
    assert all(0 <= p <= 1 for p in probabilities(scorer.score(request(temperature=temperature))).values())


@pytest.mark.parametrize(
    ("key", "method", "expected"),
    [
        (
            "team",
            "entropy",
            {"choice": "billing", "confidence": 1 + sum(p * math.log(p) for p in (0.1, 0.6, 0.3)) / math.log(3)},
        ),
        ("team", "hosted", {"confidence": 0.4}),
        (
            "mood",
            "hosted",
            {"score": 1.2, "confidence": 1 - 0.4 / (2 / 3), "legend": {"0": "calm", "1": "1", "2": "angry"}},
        ),
    ],
)
def test_answer_fields(key, method, expected):
    result = answer(parse_request(request()).questions[key], np.log([[0.1, 0.6, 0.3]]), 1.0, Options(), method)
    for field, value in expected.items():
        assert getattr(result, field) == pytest.approx(value)


def test_a_single_option_is_certain(scorer):
    for result in scorer.score(BODIES["single options"])["answers"].values():
        assert (list(result["probabilities"].values()), result["confidence"]) == ([1.0], 1.0)


def test_a_logit_that_is_not_finite_is_an_error(tiny_folder):
    broken, _ = load_scorer(model=tiny_folder, device="cpu")
    broken.models[0].predictor.head.log_temp[1] = math.nan
    with pytest.raises(RequestError, match="urgent") as caught:
        broken.score(request())
    assert (caught.value.code, caught.value.status) == ("scoring_failed", 500)


def test_the_public_names(tiny_folder):
    loaded, info = schema_head.load_scorer(model=str(tiny_folder), served_model="mine", max_concurrency=3)
    assert isinstance(loaded, schema_head.HeadScorer)
    assert (info["taps"], info["layers"], info["hidden_size"]) == (["final", 1], 3, 32)
    response = loaded.score(request())
    assert (response["model"], response["metadata"]["service_max_concurrency"]) == ("mine", 3)
    assert loaded.score_many([]) == []
    assert not hasattr(schema_head, "Plan")
