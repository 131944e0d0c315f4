"""The published reference code's tokens and answers on a small random checkpoint."""

import json
from functools import cache

import pytest

from benchmarks.plain import score_plain
from schema_head import load_scorer
from tests.support import CHECKPOINT, FIXTURES, probabilities

CASES = [json.loads(line) for line in (FIXTURES / "cases.jsonl").read_text(encoding="utf-8").split("\n") if line]
each_case = pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])


@pytest.fixture(scope="module")
def scorer_for(tmp_path_factory):
    @cache
    def load(adapter, temperatures, merge):
        path = tmp_path_factory.mktemp("temperatures") / "t.json"
        path.write_text(json.dumps({"temperature_by_type": dict(temperatures)}))
        adapter = CHECKPOINT / "adapter" if adapter else None
        return load_scorer(CHECKPOINT, CHECKPOINT / "head", adapter, temperature_file=path, device="cpu", merge=merge)[
            0
        ]

    return lambda case, merge=True: load(case["adapter"], tuple((case.get("temperature_by_type") or {}).items()), merge)


def pair(span):
    return [span.start, span.stop]


@each_case
def test_ids_and_spans(case, published):
    rotations = published.plan(case["request"]).encoded.rotations
    for (prompt,), expected in zip(rotations, case["permutations"], strict=True):
        questions = dict(zip(case["request"]["questions"], prompt.questions, strict=True))
        assert list(prompt.ids) == expected["input_ids"]
        assert expected["spans"] == {
            "state": list(map(pair, prompt.state)),
            "preview": {key: pair(spans.preview) for key, spans in questions.items()},
            "question": {key: pair(spans.question) for key, spans in questions.items()},
            "options": {key: list(map(pair, spans.options)) for key, spans in questions.items()},
        }


@each_case
@pytest.mark.parametrize("path", ["shared", "plain", "unmerged"])
def test_answers(case, path, scorer_for):
    scorer, expected = scorer_for(case, path != "unmerged"), case["response"]
    response = score_plain(scorer, case["request"]) if path == "plain" else scorer.score(case["request"])
    assert response["usage"] == expected["usage"]
    assert {key: response["metadata"][key] for key in expected["metadata"]} == expected["metadata"]
    assert probabilities(response) == pytest.approx(probabilities(expected), abs=1e-4)
    for key, reference in expected["answers"].items():
        answer = response["answers"][key]
        assert answer.keys() == reference.keys()
        assert answer.get("choice") == reference.get("choice")
        for field in {"score", "confidence"} & answer.keys():
            assert answer[field] == pytest.approx(reference[field], abs=1e-3)
        for ours, theirs in zip(answer.get("logprobs", ()), reference.get("logprobs", ()), strict=True):
            assert ours == pytest.approx(theirs, abs=1e-3)


def test_the_cases_keep_their_answers_in_one_batch(published):
    cases = [case for case in CASES if not case["adapter"] and not case.get("temperature_by_type")]
    plans = [published.plan(case["request"]) for case in cases]
    plans.append(published.plan({**cases[0]["request"], "options": {"permutations": 3}}))
    logits = published.run(plans)
    for case, plan in zip(cases, plans[:-1], strict=True):
        assert probabilities(published.respond(plan, logits)) == pytest.approx(
            probabilities(case["response"]), abs=1e-4
        )
