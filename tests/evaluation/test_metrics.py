import math

import numpy as np
import pytest

from schema_head.evaluation.calibration import calibrate
from schema_head.evaluation.comparison import align, compare
from schema_head.evaluation.metrics import accuracy_interval, metrics, reliability
from schema_head.evaluation.predictions import read_predictions
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import Graded, gather
from schema_head.evaluation.thresholds import binomial_tail, certify, threshold_report
from schema_head.protocol.errors import SetupError
from tests.support import FIXTURES, RUNNER_REPORT

# The runner's entries whose definitions are not published.
UNDEFINED = {"paired_flip", "reference_distribution", "unknowable", "permutation", "metric_policy"}


def graded(p, label, index=0, question="q", type="choice", logits=None):
    keys = tuple(map(str, range(len(p))))
    return Graded(index, question, type, "s", question, "source", "clean", keys, label, np.array(p), logits)


def flatten(value, path=()):
    if not isinstance(value, dict):
        return {path: value}
    return {key: leaf for name, inner in value.items() for key, leaf in flatten(inner, (*path, name)).items()}


def test_the_runners_predictions_give_its_report():
    results = gather(read_predictions(FIXTURES / "runner" / "predictions.jsonl"))
    ours = flatten(build_report(results, {"model": RUNNER_REPORT["served_models"][0]}))
    expected = {path: v for path, v in flatten(RUNNER_REPORT).items() if UNDEFINED.isdisjoint(path)}
    unshared = {path[0] for path in expected.keys() - ours.keys()}
    assert unshared == {
        "elapsed_measurement_s",
        "requests_per_second",
        "questions_per_second",
        "latency_scope",
        "partial_dataset",
    }
    for path in expected.keys() & ours.keys():
        assert ours[path] == pytest.approx(expected[path], abs=1e-9), path


def test_edges():
    # 0.3 is below the float 3 * 0.1, and 1.0 is in the last bin.
    items = [graded([0.3, 0.3, 0.2, 0.2], 1), graded([0.25] * 4, 0), graded([1.0, 0.0], 1), graded([0.9, 0.1], 0)]
    assert [part.count for part in reliability(items)] == [2, 2]
    result = metrics(items)
    assert (result["acc"], result["coverage_at_0_9"], result["coverage_at_5pct_error"]) == (0.5, 0.5, 0)
    assert result["nll"] == pytest.approx(-math.log(0.3 * 0.25 * 1e-9 * 0.9) / 4)
    assert metrics([graded([1.0], 0, type="score")])["ranked_probability_score"] == 0
    assert accuracy_interval(1.0, 10) == pytest.approx((0.7225, 1.0), abs=1e-4)


@pytest.mark.parametrize(("errors", "n"), [(0, 0), (0, 60), (3, 40), (40, 40)])
def test_the_binomial_tail(errors, n):
    exact = sum(math.comb(n, k) * 0.05**k * 0.95 ** (n - k) for k in range(errors + 1))
    assert binomial_tail(errors, n, 0.05) == pytest.approx(exact)


CONFIDENCES = np.linspace(0.5, 1, 2001)
WORLDS = {
    "calibrated": 1 - CONFIDENCES,
    "everywhere just over the budget": np.full_like(CONFIDENCES, 0.0501),
    "wrong when surest": np.where(CONFIDENCES > 0.97, 0.3, 0.03),
    "a cliff": np.where(CONFIDENCES > 0.8, 0.005, 0.4),
}


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("world", WORLDS)
def test_the_threshold_keeps_its_promise(world, n):
    rng, error_rate, runs = np.random.default_rng(0), WORLDS[world], 400
    broken = found = 0
    for _ in range(runs):
        drawn = rng.integers(len(CONFIDENCES), size=n)
        threshold = certify(CONFIDENCES[drawn], (rng.random(n) >= error_rate[drawn]).astype(float), 0.05)
        if threshold is not None:
            found += 1
            broken += error_rate[threshold <= CONFIDENCES].mean() > 0.05
    assert broken / runs <= 0.05
    if (world, n) == ("a cliff", 3000):
        assert found == runs


def test_a_threshold_needs_rows_not_repeated_questions():
    def overall(rows, questions):
        items = [graded([0.96, 0.04], 0, index, str(q)) for index in range(rows) for q in range(questions)]
        return threshold_report(items, 0.05)["overall"]

    assert overall(20, 20)["threshold"] is None
    assert overall(96, 1)["threshold"] is None
    assert overall(97, 1) == {"rows": 97, "threshold": 0.95, "coverage": 1.0, "observed_error": 0.0}


def overconfident(count, type, temperature):
    rng = np.random.default_rng(0)
    for index in range(count):
        logits = rng.normal(0, 4, size=(1, 3))
        truth, served = (np.exp(logits[0] / t) / np.exp(logits[0] / t).sum() for t in (temperature, 1))
        yield graded(served, int(rng.choice(3, p=truth)), index, type, type, logits)


def test_calibration_finds_the_temperature_and_keeps_what_it_cannot_fit():
    items = [*overconfident(2000, "choice", 3), *overconfident(29, "noul", 3), *overconfident(100, "score", 3)]
    result = calibrate(items, {"noul": 1.5, "choice": 9.0})
    assert result["temperature_by_type"]["choice"] == pytest.approx(3, rel=0.1)
    assert result["temperature_by_type"]["noul"] == 1.5
    choice = result["types"]["choice"]
    assert choice["after"]["ece"] < 0.04 < 0.15 < choice["before"]["ece"]
    assert [warning.split()[:2] for warning in result["warnings"]] == [["noul:", "29"], ["score:", "100"]]


def test_a_row_is_never_judged_by_its_own_fit():
    logits = np.array([[4.0, 0.0]])
    items = [graded([0.98, 0.02], int(index == 0), index, logits=logits) for index in range(40)]
    entry = calibrate(items, {})["types"]["choice"]
    # Without the one wrong row the fit is as sharp as it may be, so that row costs 4 / 0.25.
    assert entry["temperature"] == pytest.approx(4 / math.log(39), rel=0.01)
    assert entry["after"]["nll"] > 16 / 40
    with pytest.raises(SetupError, match="logprobs"):
        calibrate([graded([0.5, 0.5], 0)], {})


def test_models_are_compared_on_shared_rows_in_pairs():
    right, wrong = [0.8, 0.2], [0.2, 0.8]
    first = [graded(right if index < 100 else wrong, 0, index) for index in range(201)]
    second = [graded(right if index < 110 else wrong, 0, index) for index in range(200)]
    result = compare(align({"a": first, "b": second}))
    (pair,) = result["pairs"]
    assert (result["n"], pair["model"], pair["acc"]["difference"]) == (200, "b", pytest.approx(0.05))
    # Unpaired, it would be about 0.05 +- 0.10.
    assert pair["acc"]["interval"] == pytest.approx([0.02, 0.08], abs=0.01)
