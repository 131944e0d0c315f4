"""A new kind of model and a strategy of two passes, each written once, reach every way of asking."""

import json
import subprocess
import sys

import pytest

import eval_head
import schema_head
from schema_head.evaluation.predictions import read_predictions
from schema_head.model import kinds
from tests.support import ROOT, assert_same, request

FRUIT = {"fruit": {"type": "choice", "criteria": {"apple": None, "pear": None}}}


WITHOUT_TORCH = f"""
import sys
import schema_head
from schema_head.model.kinds import KINDS

KINDS.insert(0, "tests.scoring.counting")
assert schema_head.load(sys.argv[1]).predict(["a pear"], {FRUIT})[0].answers["fruit"].choice == "pear"
assert "torch" not in sys.modules
"""


@pytest.fixture
def counter(tmp_path, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", ["tests.scoring.counting", *kinds.KINDS])
    (folder := tmp_path / "counter").mkdir()
    (folder / "counter.json").write_text("{}")
    return folder


@pytest.fixture
def every_way(make_client, tmp_path, monkeypatch):
    """The choice for each state from the library, `predict`, both routes and eval-head."""
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)

    def ask(folder, states):
        scorer, _ = schema_head.load_scorer(model=folder)
        client, bodies = make_client(scorer), [request(state, FRUIT) for state in states]
        (tmp_path / "d.jsonl").write_text("".join(json.dumps(body) + "\n" for body in bodies))
        assert eval_head.main([*map(str, [tmp_path / "d.jsonl", "--model", folder, "--output", tmp_path / "o"])]) == 0
        responses = [
            scorer.score_many(bodies),
            [client.post("/v1/systemone", json=body).json() for body in bodies],
            [line["response"] for line in read_predictions(tmp_path / "o" / "predictions.jsonl")],
        ]
        theirs = [{"type": "choice", "instructions": "", "choices": [{"value": "apple"}, {"value": "pear"}]}]
        decisions = [client.post("/v1/decisions", json={"input": s, "questions": theirs}).json() for s in states]
        return [
            *([response["answers"]["fruit"]["choice"] for response in own] for own in responses),
            [row.answers["fruit"].choice for row in schema_head.load(folder).predict(states, FRUIT)],
            [decision["answers"][0]["choice"] for decision in decisions],
        ]

    return ask


def test_a_new_kind_of_model(counter, every_way):
    assert every_way(counter, ["a pear", "an apple"]) == [["pear", "apple"]] * 5


def test_a_kind_needs_no_torch(counter):
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, counter], cwd=ROOT, check=True)


def again_if_unsure(changes):
    def strategy(self, body, *more):
        plan = self.plan(body, *more)
        first = self.respond(plan, (yield plan))
        if next(iter(first.answers.values())).confidence > 0.01:
            return first
        plan = self.plan(body | changes(body), *more)
        return self.respond(plan, (yield plan))

    return strategy


def test_a_strategy_of_two_passes(counter, every_way, monkeypatch):
    lowered = again_if_unsure(lambda body: {"state": body["state"].lower()})
    monkeypatch.setattr(schema_head.HeadScorer, "strategy", lowered)
    assert every_way(counter, ["a PEAR", "apple PEAR PEAR", "pear"]) == [["pear", "apple", "pear"]] * 5


def test_a_strategy_over_two_models(counter, tiny_folder, scorer, make_client, monkeypatch):
    expected = scorer.score(unsure := request("no fruit", FRUIT))
    monkeypatch.setattr(schema_head.HeadScorer, "strategy", again_if_unsure(lambda _: {"model": "tiny"}))
    both, _ = schema_head.load_scorer(model=[counter, tiny_folder], device="cpu")
    client, bodies = make_client(both), [unsure, request("a pear", FRUIT)]
    for responses in (both.score_many(bodies), [client.post("/v1/systemone", json=body).json() for body in bodies]):
        assert [response["model"] for response in responses] == ["tiny", "counter"]
        assert_same(responses[0], expected)
