import dataclasses
import json
import random
import shutil

import pytest
import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model
from rich.progress import Progress
from safetensors.torch import load_file

import train_head
from benchmarks.workloads import read_records
from schema_head import load_scorer
from schema_head.data.tables import Reading
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.protocol.errors import SetupError
from schema_head.training import features, fitting, run, stages
from schema_head.training.data import read_data
from schema_head.training.examples import make_example
from schema_head.training.lora import fuse_updates, rate_groups
from schema_head.training.recipe import Holdout, read_recipe
from schema_head.training.sampling import split
from schema_head.training.workspace import workspace
from tests.model.test_backbones import DECODER, ENCODER
from tests.support import CHECKPOINT, ROOT

WEIGHTS = ("head/schema_head.safetensors", "adapter/adapter_model.safetensors")


def record(number):
    """A rule that a random backbone can learn: the state's letter decides."""
    letter = "XQ"[number % 2]
    return {
        "source": f"source{number % 3}",
        "state": f"{letter * 4} {number}",
        "questions": {
            "which": {"type": "choice", "criteria": {"aaa": None, "ooo": None}, "label": ["aaa", "ooo"][number % 2]},
            "is": {"type": "noul", "label": letter == "X"},
        },
    }


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.jsonl"
    numbers = range(1010, 1170)  # As long as the unseen ones from 1000, so that the question stands at one place.
    path.write_text("".join(json.dumps(record(number)) + "\n" for number in numbers))
    return path


@pytest.fixture
def config(tmp_path, t5_snapshot):
    template = (ROOT / "configs" / "base.toml").read_text().partition("[template]")[2].partition("[head]")[0]
    path = tmp_path / "recipe.toml"
    path.write_text(f"""
description = "Tiny."
taps = ["final", 1]
precision = "float32"
backbone = {{ name = "{t5_snapshot}" }}
head = {{ d = 32, heads = 2, ffn = 32, ord_hidden = 8, route_blocks = 1, interact_blocks = 1 }}
holdout = {{ share = 0.25 }}
frozen = {{ records = 96, passes = 10, batch_records = 8, head_rate = 5e-3 }}
[lora]
records = 48
passes = 1
batch_records = 8
head_rate = 1e-4
rate = 1e-3
rank = 2
alpha = 4
top_layers = 2
[template]{template}""")
    return path


def train(config, data, output, **changes):
    records = read_data([data], Reading(), [], output, print)
    run.train(read_recipe(config).model_copy(update=changes), records, output, "cpu", Progress(disable=True))
    return output


def test_the_command_writes_a_model_that_has_learned(config, data, tmp_path):
    output = tmp_path / "out" / "mine"
    train_head.main(["--config", str(config), str(data), "--output", str(output), "--device", "cpu"])
    assert [path.name for path in output.parent.iterdir()] == ["mine"]
    assert "Held-out accuracy after the lora stage" in (output / "README.md").read_text()
    assert len({path.stat().st_mode for path in output.rglob("*.*")}) == 1
    adapter = load_file(output / WEIGHTS[1])
    assert {name.split(".")[4] for name in adapter} == {"1", "2"}
    assert all(tensor.any() for tensor in adapter.values())

    scorer, _ = load_scorer(model=output)
    assert scorer.models[0].info.temperatures.keys() == {"choice", "noul"}
    for number in range(1000, 1010):
        answers, labels = scorer.score(record(number))["answers"], record(number)["questions"]
        assert (answers["which"]["choice"], answers["is"]["noul"] > 0.5) == (
            labels["which"]["label"],
            labels["is"]["label"],
        )


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        pytest.param(T5Backbone, "prefill", 12, marks=pytest.mark.full),
        pytest.param(stages, "mean_loss", 30, marks=pytest.mark.full),
        (stages, "mean_loss", 124),
    ],
)
def test_a_killed_run_goes_on_to_the_same_weights(config, data, tmp_path, monkeypatch, owner, name, call):
    monkeypatch.setattr(features, "SHARD_EXAMPLES", 32)
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    original, calls, kill_at = getattr(owner, name), [], None

    def counting(*arguments):
        calls.append(1)
        if len(calls) == kill_at:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, counting)
    unbroken = train(config, data, tmp_path / "unbroken")
    whole, kill_at = len(calls), len(calls) + call
    with pytest.raises(KeyboardInterrupt):
        train(config, data, tmp_path / "m")
    assert not (tmp_path / "m").exists()
    with pytest.raises(SetupError, match="another recipe"):
        train(config, data, tmp_path / "m", seed=1)

    resumed = train(config, data, tmp_path / "m")
    assert len(calls) - kill_at <= whole - call + 3
    for file in WEIGHTS:
        torch.testing.assert_close(load_file(resumed / file), load_file(unbroken / file), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("model_type", "settings"), [("llama", DECODER), ("bert", ENCODER)])
def test_other_backbones_train_and_load(config, data, tmp_path, model_type, settings):
    snapshot = shutil.copytree(
        CHECKPOINT, tmp_path / "backbone", ignore=shutil.ignore_patterns("model*", "head", "adapter")
    )
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model_type, **settings)).save_pretrained(
        snapshot
    )
    recipe = read_recipe(config)
    changes = {
        "backbone": recipe.backbone.model_copy(update={"name": str(snapshot)}),
        "template": recipe.template.model_copy(
            update={"max_paired_tokens": None, "passage_tokens": None, "options_apart": False}
        ),
        "frozen": recipe.frozen.model_copy(update={"passes": 1}),
        "precision": "bfloat16",
    }
    output = train(config, data, tmp_path / "m", **changes)
    assert all(tensor.any() and tensor.dtype == torch.float32 for tensor in load_file(output / WEIGHTS[1]).values())
    assert 0 < load_scorer(model=output)[0].score(record(1000))["answers"]["is"]["noul"] < 1


def test_soft_labels_are_learned_and_survive_calibration(config, tmp_path):
    rows = [record(number) for number in range(160)]
    for number, row in enumerate(rows):
        row["questions"]["which"]["soft_label"] = {"aaa": 0.3, "ooo": 0.7}  # It overrules the label.
        row["questions"]["is"] = {"type": "noul", "soft_label": (0.8, 0.4)[number % 2]}
    data = tmp_path / "soft.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    scorer, _ = load_scorer(model=train(config, data, tmp_path / "m", lora=None))
    for number, noul in ((1000, 0.8), (1001, 0.4)):
        answers = scorer.score(record(number))["answers"]
        assert (answers["which"]["probabilities"]["ooo"], answers["is"]["noul"]) == pytest.approx((0.7, noul), abs=0.07)


def test_a_margin_is_taken_from_hard_labels_only(data, scorer):
    model = scorer.models[0]
    hard = make_example(next(iter(read_records([data]))), model.predictor.encoder, None)
    soft = dataclasses.replace(hard, targets=((0.3, 0.7), (0.6, 0.4)))
    read = features.Extractor(model.predictor.shared.backbone, model.predictor.head.taps, False)([hard])
    logits = torch.stack(fitting.question_logits(model.predictor.head, read, [hard]))
    for example, taken in ((hard, torch.tensor([3.0, 0.0])), (soft, 0)):
        expected = torch.nn.functional.cross_entropy(logits - taken, torch.tensor(example.targets))
        torch.testing.assert_close(fitting.mean_loss(model.predictor.head, read, [example], 3), expected)


def test_fused_updates_give_pefts_outputs_and_gradients():
    lora = LoraConfig(r=2, lora_alpha=6, target_modules=["0"], init_lora_weights=False)
    module, x = inject_adapter_in_model(lora, torch.nn.Sequential(torch.nn.Linear(5, 4))), torch.randn(2, 3, 5)
    inputs = [x.requires_grad_(), *(parameter for parameter in module.parameters() if parameter.requires_grad)]
    expected = module(x), torch.autograd.grad(module(x).sin().sum(), inputs)
    fuse_updates(module)
    assert "forward" in vars(module[0])
    torch.testing.assert_close((module(x), torch.autograd.grad(module(x).sin().sum(), inputs)), expected)


def test_without_a_lora_stage_there_is_no_adapter(config, data, tmp_path):
    output = train(config, data, tmp_path / "m", lora=None)
    assert not (output / "adapter").exists()
    assert load_scorer(model=output)[0].score(record(1000))["answers"]["which"]["choice"] == "aaa"


def test_an_output_is_never_overwritten_or_shared(config, data, tmp_path):
    with pytest.raises(SetupError, match="already exists"):
        train(config, data, tmp_path)
    with workspace(tmp_path / "m", "one"), pytest.raises(SetupError, match="Another run"):
        train(config, data, tmp_path / "m")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 161: Invalid JSON"),
        ('{"state": "a", "questions": {"q": {"type": "noul", "label": "maybe"}}}', "line 161: .*'maybe'"),
    ],
)
def test_bad_data_stops_the_command(config, data, tmp_path, line, cause):
    data.write_text(data.read_text() + line)
    with pytest.raises(SystemExit, match=cause):
        train_head.main(["--config", str(config), str(data), "--output", str(tmp_path / "m")])


def test_a_mistyped_recipe_key_is_named(config):
    config.write_text(config.read_text().replace("heads = 2", "haeds = 2"))
    with pytest.raises(SetupError, match=r"head\.haeds"):
        read_recipe(config)


def test_held_out_records_share_no_source_or_state_with_training(data):
    records = list(read_records([data, data]))
    kept, held = split(records, Holdout(sources=["source1"]), random.Random(0))
    assert ({r.source for r in held}, {r.source for r in kept}) == ({"source1"}, {"source0", "source2"})
    kept, held = split(records, Holdout(sources=["absent"]), random.Random(0))
    assert (len(kept), len(held)) == (288, 32)
    assert not {r.request.state for r in kept} & {r.request.state for r in held}


def test_gold_follows_the_shuffled_options(data, scorer):
    first, rng = next(iter(read_records([data]))), random.Random(0)
    examples = [make_example(first, scorer.models[0].predictor.encoder, rng) for _ in range(20)]
    spans = [example.prompts[0].questions[0].options[example.targets[0].index(1)] for example in examples]
    assert (
        len({example.prompts[0].ids[span.start : span.stop] for example, span in zip(examples, spans, strict=True)})
        == 1
    )
    assert {example.targets[0] for example in examples} == {(0, 1), (1, 0)}


@pytest.mark.parametrize(("weight_size", "factors"), [(None, [1, 1, 1, 1]), (0.5, [1, 0.2, 1, 6])])
def test_an_adapters_rate_can_follow_the_size_of_its_matrix(config, weight_size, factors):
    layers = torch.nn.ModuleDict({name: torch.nn.Linear(4, 4) for name in ("small", "big")})
    for layer, size in zip(layers.values(), (0.1, -3), strict=True):
        torch.nn.init.constant_(layer.weight, size)
    stage = read_recipe(config).lora.model_copy(update={"weight_size": weight_size})
    groups = rate_groups(inject_adapter_in_model(LoraConfig(target_modules=list(layers)), layers), stage)
    assert [rate / stage.rate for _, rate in groups] == pytest.approx(factors)
