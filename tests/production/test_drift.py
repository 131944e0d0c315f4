"""--baseline without labels or graders."""

import json
from pathlib import Path

import numpy as np
import pytest

from schema_head.evaluation import drift
from schema_head.evaluation.significance import beyond_chance, rank_test, share_test
from tests.production.test_answer_log import logged
from tests.support import FIXTURES
from tests.training.tables import UNRELATED, row, write_table


def test_the_tests_give_textbook_values():
    assert share_test(3, 4, 1, 4) == pytest.approx(2 * 17 / 70)  # Fisher's cups of tea.
    assert share_test(0, 50, 0, 9) == share_test(50, 50, 9, 9) == 1
    assert rank_test(np.arange(1.0, 6), np.arange(6.0, 11)) == pytest.approx(0.01219, abs=1e-5)
    assert rank_test(np.ones(9), np.ones(5) + 1e-7) == 1
    assert beyond_chance([0.04, 0.01, 0.03]) == [False, True, False]


def traffic(rng, rows, shares=(0.5, 0.3, 0.15, 0.05), sureness=8, outside=0.05):
    found = drift.Traffic()
    for best, top, out in zip(
        rng.choice(4, rows, p=shares), rng.beta(sureness, 1, rows), rng.random(rows), strict=True
    ):
        probabilities = dict.fromkeys("abcd", 0) | {"abcd"[best]: top}
        found.add(
            {
                "answers": {
                    "q": {"type": "choice", "probabilities": probabilities, "x_out_of_scope": bool(out < outside)}
                }
            }
        )
    return found


def moved(before, now):
    measures = drift.drift_report(Path("old"), before, now)["measures"]
    return {one.get("answer", one["measure"]) for one in measures if one["beyond_chance"]}


def test_steady_traffic_seldom_raises_an_alarm():
    rng = np.random.default_rng(0)
    assert sum(bool(moved(traffic(rng, 200), traffic(rng, 100))) for _ in range(300)) <= 15


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({"shares": (0.4, 0.3, 0.15, 0.15)}, {"a", "d"}),
        ({"sureness": 5}, {"confidence"}),
        ({"outside": 0.15}, {"out_of_scope"}),
    ],
)
def test_it_names_what_has_moved(change, found):
    rng = np.random.default_rng(0)
    assert moved(traffic(rng, 1500), traffic(rng, 1500, **change)) == found


@pytest.mark.parametrize("baseline", ["first", "first.jsonl"])
def test_a_week_is_compared_with_an_earlier_run_or_log(fixed, label_model, evaluate, out, tmp_path, capsys, baseline):
    usual = [row(n)[0] for n in range(200, 245)]
    logged(fixed, tmp_path / "first.jsonl", [{"state": text} for text in usual])
    evaluate(tmp_path / "first.jsonl", models=[label_model], output=tmp_path / "first")

    def compared(texts, output):
        table = write_table(tmp_path / "week.csv", [[text] for text in texts], ["text"])
        assert evaluate(table, "--baseline", tmp_path / baseline, models=[label_model], output=output) == 0
        return json.loads((output / "report.json").read_text())["drift"]

    steady = compared(usual, tmp_path / "same")
    assert (steady["same_model"], any(one["beyond_chance"] for one in steady["measures"])) == (True, False)
    assert "Nothing has moved beyond chance" in capsys.readouterr().out
    measures = compared([row(n)[0] for n in range(300, 390, 3)] + [UNRELATED] * 40, out)["measures"]
    found = {(one["question"], one.get("answer", one["measure"])) for one in measures if one["beyond_chance"]}
    assert {("team", "billing"), ("team", "out_of_scope")} <= found
    assert all(
        "moved beyond chance since" in text for text in (capsys.readouterr().out, (out / "report.html").read_text())
    )


@pytest.mark.parametrize(
    ("baseline", "cause"), [("graded-run/run", "a run of graders"), ("format-1/data.jsonl", "neither")]
)
def test_a_baseline_of_another_kind_is_refused(evaluate, capsys, baseline, cause):
    assert evaluate(FIXTURES / "format-1/data.jsonl", "--baseline", FIXTURES / baseline) == 2
    assert cause in capsys.readouterr().err
