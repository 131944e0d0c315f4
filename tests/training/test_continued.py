"""Training that goes on from an earlier model."""

import itertools
import json
import re

import pytest

import train_head
from schema_head import load_scorer
from schema_head.model.trained_states import read_trained_states
from tests.support import CHECKPOINT, ROOT, SMALL_TEMPLATE, assert_same, request, write_model
from tests.training.test_run import record


def train(tmp_path, start, *flags, precision="float32", numbers=range(120), name="m", without="nothing", keys=""):
    data, config = tmp_path / "data.jsonl", tmp_path / "recipe.toml"
    data.write_text("".join(json.dumps(record(number)) + "\n" for number in numbers))
    recipe = re.sub(rf"(?m)^\[({without})\]\n(.+\n)+", "", (ROOT / "configs" / "continue.toml").read_text())
    config.write_text(f'precision = "{precision}"\n' + keys + recipe.replace("rate = ", "rate = 5e-3 # "))
    train_head.main(list(map(str, [data, "--from", start, "--config", config, "--output", tmp_path / name, *flags])))
    return tmp_path / name


@pytest.mark.parametrize("kind", ["folder", "published", "published with an adapter"])
def test_it_learns_and_still_reads_other_questions(kind, tiny_folder, tmp_path, capsys):
    flags = ["--adapter", CHECKPOINT / "adapter"] if "adapter" in kind else []
    output = train(tmp_path, tiny_folder if kind == "folder" else CHECKPOINT, *flags)
    assert "before training, and is 100.0% now" in capsys.readouterr().out
    scorer, _ = load_scorer(model=output)
    assert [scorer.score(record(n))["answers"]["which"]["choice"] for n in (100, 101)] == ["aaa", "ooo"]
    assert scorer.score(request())["answers"].keys() == {"team", "urgent", "mood"}
    assert "taps" not in json.loads((output / "head" / "schema_head_config.json").read_text())["head"]


@pytest.mark.parametrize("kind", ["folder", "published"])
def test_training_that_only_harms_keeps_the_model_that_it_began_with(kind, tiny_folder, tmp_path, capsys, monkeypatch):
    rising = itertools.count()
    monkeypatch.setattr("schema_head.training.stages.calibrated_loss", lambda _: next(rising))
    start, adapter = (tiny_folder, None) if kind == "folder" else (CHECKPOINT, CHECKPOINT / "adapter")
    output = train(tmp_path, start, *(["--adapter", adapter] if adapter else []), numbers=range(40))
    assert "Training did not help" in capsys.readouterr().out
    assert_same(
        load_scorer(model=output)[0].score(request()), load_scorer(model=start, adapter=adapter)[0].score(request())
    )


def test_trained_states_add_up_and_leave_out_the_held_ones(tiny_folder, tmp_path):
    first = train(tmp_path, tiny_folder, numbers=range(20))
    second = train(tmp_path, first, numbers=range(20, 40), name="second")
    assert (len(read_trained_states(first)), len(read_trained_states(second))) == (17, 34)


def test_a_recipe_needs_no_frozen_stage(tiny_folder, tmp_path, capsys):
    output = train(tmp_path, tiny_folder, without="frozen")
    assert "before training, and is 100.0% now" in capsys.readouterr().out
    assert "frozen" not in (output / "README.md").read_text()


def test_a_recipe_needs_some_stage(tiny_folder, tmp_path):
    with pytest.raises(SystemExit, match=r"needs \[frozen\], \[lora\] or both"):
        train(tmp_path, tiny_folder, without="frozen|lora")


def test_a_continued_model_goes_on_choosing_passages(t5_snapshot, tmp_path):
    short = {"max_paired_tokens": 4, "passage_tokens": 4}  # So that every state counts as long.
    start = write_model(tmp_path / "start", t5_snapshot, template=SMALL_TEMPLATE.model_copy(update=short))
    scorer, _ = load_scorer(model=train(tmp_path, start, numbers=range(20)))
    assert "left out" in scorer.score(record(100) | {"options": {"read_all": False}})["metadata"]["x_warnings"][0]
