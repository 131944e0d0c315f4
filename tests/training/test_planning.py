"""What is decided before any training: the recipe, the held-out rows, and how much fits the time."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from rich.progress import Progress

from benchmarks.workloads import read_records
from schema_head.evaluation.calibration import Observation
from schema_head.protocol.errors import SetupError
from schema_head.training.choice import choose_recipe
from schema_head.training.head_course import HeadCourse
from schema_head.training.pace import Pace, describe, plan_steps
from schema_head.training.recipe import CONFIGS, Continued, FixedLabels, Holdout, NewHead
from schema_head.training.sampling import split
from schema_head.training.validation import Results


def choose(fixed, **flags):
    return choose_recipe(fixed=fixed, **dict.fromkeys(["config", "start", "adapter", "backbone", "minutes"]) | flags)


@pytest.mark.parametrize(
    ("fixed", "flags", "kind", "said"),
    [
        (True, {}, FixedLabels, "Every row has the same questions. The recipe labels.toml"),
        (False, {}, Continued, "The questions vary. The recipe continue.toml continues from base"),
        (True, {"start": "large"}, Continued, "continues from large"),
        (True, {"backbone": "a/b"}, FixedLabels, "label set on a/b"),
        (True, {"config": CONFIGS / "large.toml"}, NewHead, "a new head"),
    ],
)
def test_the_recipe_is_chosen_and_explained(fixed, flags, kind, said):
    recipe, reason = choose(fixed, **flags)
    assert type(recipe) is kind
    assert said in reason


@pytest.mark.parametrize(
    ("fixed", "flags", "cause"),
    [
        (False, {"backbone": "a/b"}, "here they vary"),
        (True, {"backbone": "a/b", "start": "base"}, "--from does not go"),
    ],
)
def test_flags_that_do_not_fit_are_refused(fixed, flags, cause):
    with pytest.raises(SetupError, match=cause):
        choose(fixed, **flags)


@pytest.mark.parametrize("seed", range(5))
def test_the_held_out_rows_are_stratified_with_duplicates_on_one_side(tmp_path, seed):
    counts = {"a": 100, "b": 50, "c": 10, **{f"rare{n}": 1 for n in range(10)}}
    question = {"type": "choice", "criteria": dict.fromkeys(counts)}
    texts = [(f"{label} {n}", label) for label, count in counts.items() for n in range(count)]
    lines = [
        json.dumps({"state": state, "questions": {"q": question | {"label": label}}})
        for text, label in texts
        for state in (text, f" {text.upper()}")
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    kept, held = split(list(read_records([tmp_path])), Holdout(share=0.2), random.Random(seed))
    assert Counter(record.gold["q"].name for record in held) == {"a": 40, "b": 20, "c": 4}
    assert not {r.request.state.strip().lower() for r in kept} & {r.request.state.strip().lower() for r in held}


@pytest.mark.parametrize("fixed", [True, False])
def test_the_schedule_shrinks_to_the_minutes(fixed):
    def schedule(minutes):
        if fixed:
            return plan_steps(500, 2.0, 30, minutes)
        recipe, _ = choose(fixed, minutes=minutes)
        return HeadCourse(recipe, [None] * 4000, [None] * 400).plan(Pace(0.02, 0.001, 0.1), spent=5)

    whole, cut, least = schedule(1000), schedule(10), schedule(0.01)
    assert (whole.share, whole.held_records) == (1, 0 if fixed else 400)
    assert 0.75 * 600 < cut.seconds < 600
    assert whole.lora_steps > cut.lora_steps > least.lora_steps == 0
    assert "--minutes allows more" in describe(cut, 10)
    assert "more than the 0.01 allowed" in describe(least, 0.01)


def test_the_verdict_says_when_training_did_harm():
    def verdict(by_time):
        results = Results(Progress(disable=True))
        for when, observations in by_time.items():
            results.add(when, observations)
        return results.verdict()

    def seen(right):
        return [Observation("noul", np.array([[1.0, 0.0]]), int(n >= right)) for n in range(100)]

    assert verdict({"before": seen(60), "after": seen(70)}) == ["Held-out accuracy was 60.0% before, and is 70.0% now."]
    assert "made things worse" in verdict({"before": seen(60), "after": seen(59)})[1]
