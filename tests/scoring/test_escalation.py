"""Unsure questions go to a second model, in this process or on another server."""

import json
import threading

import numpy as np
import pytest

import eval_head
from schema_head.evaluation.comparison import compare
from schema_head.evaluation.results import Graded
from schema_head.model.kinds.head import HeadPredictor
from schema_head.model.settings import ESCALATION_KEY_VARIABLE, KEY_VARIABLE
from schema_head.protocol import SetupError
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from schema_head.serving.runner import ModelRunner
from tests.support import NOUL, answered, assert_same, probabilities, request, running_server, write_model

BODY = request()


@pytest.fixture(scope="module")
def second_folder(tmp_path_factory, t5_snapshot):
    return write_model(tmp_path_factory.mktemp("models") / "second", t5_snapshot, seed=1)


@pytest.fixture
def escalating(tiny_folder):
    def make(to, below=1.0, more=()):
        return load(Settings(model=[tiny_folder, *more], device="cpu", escalate_to=str(to), escalate_below=below))

    return make


@pytest.fixture(params=["library", "server"])
def ask(request, make_client):
    def ask(scorer, body, **policy):
        if request.param == "library":
            return scorer.score(body)
        return make_client(scorer, **policy).post("/v1/systemone", json=body).raise_for_status().json()

    return ask


def tops(response):
    shares = (
        one.get("probabilities", {}).values() or (one["noul"], 1 - one["noul"]) for one in response["answers"].values()
    )
    return dict(zip(response["answers"], map(max, shares), strict=True))


def check_blend(response, first, second, below, name):
    unsure = {key for key, top in tops(first).items() if top < below}
    assert 0 < len(unsure) < len(first["answers"])
    ours, theirs = probabilities(first), probabilities(second)
    expected = {place: (p + theirs[place]) / 2 if place[0] in unsure else p for place, p in ours.items()}
    assert probabilities(response) == pytest.approx(expected, abs=1e-4)
    assert {key: one["x_model"] for key, one in response["answers"].items()} == {
        key: name if key in unsure else "tiny" for key in first["answers"]
    }
    assert response["usage"]["input_tokens"] > first["usage"]["input_tokens"]


def test_only_unsure_questions_get_the_mean_of_both_models(ask, escalating, scorer, second_folder):
    first, second = scorer.score(BODY), load(Settings(model=[second_folder], device="cpu")).score(BODY)
    assert not any("x_model" in answer for answer in first["answers"].values())
    below = max(tops(first).values()) - 1e-3
    check_blend(ask(escalating(second_folder, below), BODY), first, second, below, "second")
    assert {one["x_model"] for one in ask(escalating(second_folder, 0.0), BODY)["answers"].values()} == {"tiny"}


@pytest.mark.full
def test_a_second_server_of_ours(ask, escalating, scorer, second_folder, monkeypatch):
    monkeypatch.setenv(ESCALATION_KEY_VARIABLE, "open sesame")
    first, second = scorer.score(BODY), load(Settings(model=[second_folder], device="cpu")).score(BODY)
    below = max(tops(first).values()) - 1e-3
    with running_server("--model", second_folder, "--api-key", "open sesame") as announced:
        check_blend(ask(escalating(announced["serving"], below), BODY), first, second, below, "remote:second")


def test_another_server_gets_the_unsure_questions_and_only_its_own_key(ask, escalating, scorer, theirs, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    monkeypatch.setenv(ESCALATION_KEY_VARIABLE, "theirs")
    theirs.script, body = answered, request("Hi.", NOUL | {"sure": {"type": "choice", "criteria": {"only": None}}})
    answer = ask(escalating(theirs.url), body)["answers"]["q"]
    assert answer["noul"] == pytest.approx((scorer.score(body)["answers"]["q"]["noul"] + 0.75) / 2, abs=1e-4)
    assert answer["x_model"] == "remote:theirs"
    sent = {
        "model": "jev-latest",
        "state": "Hi.",
        "questions": {"q": {"type": "noul", "instructions": "Is this true?"}},
    }
    assert theirs.seen[1:] == [("/v1/systemone", "Bearer theirs", sent)]


def check_first_stands(response, scorer, cause):
    assert_same(response, scorer.score(BODY))
    assert {answer["x_model"] for answer in response["answers"].values()} == {"tiny"}
    (warning,) = response["metadata"]["x_warnings"]
    assert "stands for 3 of the questions" in warning
    assert cause in warning
    assert "127.0.0.1" not in warning


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {}, {}), "HTTP 401"),
        ((503, {"retry-after-ms": "1"}, {}), "HTTP 503"),
        ((200, {}, {"answers": {"urgent": {"noul": 7}}}), "not a probability"),
        ((200, {}, ["no"]), "not a model's server"),
        ((200, {}, {"no": 1}), "not a System One server"),
    ],
)
def test_a_failing_server_leaves_the_first_answer(reply, cause, ask, escalating, scorer, theirs):
    theirs.script = lambda _: reply
    check_first_stands(ask(escalating(theirs.url), BODY), scorer, cause)


def test_a_late_server_leaves_the_first_answer(escalating, scorer, theirs, make_client):
    release = threading.Event()
    theirs.script = lambda body: release.wait() and answered(body)
    client = make_client(escalating(theirs.url), request_timeout=3)
    response = client.post("/v1/systemone", json=BODY).json()
    release.set()
    check_first_stands(response, scorer, "")
    assert 'schema_head_escalation_failures_total{model="tiny"} 1.0' in client.get("/metrics").text


def test_a_failing_second_model_leaves_the_first_answer(ask, escalating, scorer, second_folder, monkeypatch):
    both, logits = escalating(second_folder), HeadPredictor.logits

    def failing(self, batch, **more):
        if self is both.loaded[1].predictor and len(batch[0].prompts) == 3:
            raise MemoryError
        return logits(self, batch, **more)

    monkeypatch.setattr(HeadPredictor, "logits", failing)
    check_first_stands(ask(both, BODY), scorer, "MemoryError")


def test_a_second_pass_that_would_be_late_is_not_begun(escalating, scorer, second_folder, make_client, monkeypatch):
    monkeypatch.setattr(ModelRunner, "seconds", lambda _, plan: 500.0 if plan.spare else 0.01)
    client = make_client(escalating(second_folder))
    check_first_stands(client.post("/v1/systemone", json=BODY).json(), scorer, "about 500 seconds")
    assert 'schema_head_batch_requests_count{model="second"} 0.0' in client.get("/metrics").text


def test_the_second_step_is_counted_and_named_on_both_routes(escalating, second_folder, make_client):
    client = make_client(escalating(second_folder))
    assert client.post("/v1/systemone", json=BODY | {"model": "second"}).status_code == 404
    client.post("/v1/systemone", json=BODY)
    decision = client.post(
        "/v1/decisions", json={"input": "Hi.", "questions": [{"type": "predicate", "instructions": ""}]}
    )
    assert decision.json()["answers"][0]["x_model"] == "second"
    page = client.get("/metrics").text
    assert 'schema_head_escalated_questions_total{model="tiny"} 4.0' in page
    assert 'schema_head_batch_requests_count{model="second"} 2.0' in page


def test_a_served_model_is_loaded_once_and_does_not_ask_itself(escalating, second_folder):
    both = escalating(second_folder, more=[second_folder])
    assert len(both.loaded) == 2
    direct = both.score(BODY | {"model": "second"})
    assert direct["usage"] == load(Settings(model=[second_folder], device="cpu")).score(BODY)["usage"]


def test_settings_that_cannot_work_are_refused(escalating, tiny_folder):
    for to, below, message in (
        (tiny_folder, 0.5, "answers first"),
        ("nope", 0.5, "neither"),
        ("large", None, "together"),
    ):
        with pytest.raises(SetupError, match=message):
            escalating(to, below)


def test_a_run_is_not_resumed_under_another_threshold(tiny_folder, second_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)
    (data := tmp_path / "d.jsonl").write_text(json.dumps(BODY) + "\n")
    flags = [*map(str, [data, "--model", tiny_folder, "--escalate-to", second_folder, "--output", tmp_path / "run"])]
    assert [eval_head.main([*flags, "--escalate-below", below]) for below in ("1", "1", "0.5")] == [0, 0, 2]
    assert "differs in its model" in capsys.readouterr().err
    assert '"x_model": "second"' in (tmp_path / "run" / "predictions.jsonl").read_text()


def test_a_comparison_suggests_the_lowest_threshold_that_keeps_the_gain():
    def graded(shares):  # Of the right option.
        return [
            Graded(n, "q", "noul", "", "", "", "", ("a", "b"), 0, np.array([p, 1 - p])) for n, p in enumerate(shares)
        ]

    first = graded([0.48, 0.47, 0.42, 0.42, 0.22, 0.99, 0.99, 0.99, 0.99, 0.99])
    found = compare({"first": first, "second": graded([0.9] * 10)})["escalation"]
    assert found["suggested"] == 0.6
    by_value = {step["below"]: (step["share"], step["acc"]) for step in found["steps"]}
    assert [by_value[below] for below in (0, 0.55, 0.6, 1)] == [(0, 0.5), (0.2, 0.7), (0.4, 0.9), (1, 1)]
    assert compare({"first": first, "second": graded([0.1] * 10)})["escalation"]["suggested"] is None
