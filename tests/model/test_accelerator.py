"""Runs only where there is a CUDA or MPS device. It needs no downloads."""

import pytest
import torch

from benchmarks.plain import score_plain
from schema_head import load_scorer
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.model.test_backbones import BODIES, KINDS, snapshots  # noqa: F401
from tests.render.test_images import image_bytes, with_images
from tests.support import CHECKPOINT, assert_differ, assert_same, probabilities, request
from tests.training.test_continued import train
from tests.training.test_run import record

pytestmark = pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a CUDA or MPS device")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("auto", 0.03)])
@pytest.mark.parametrize("name", ["tiny", "checkpoint", "images"])
def test_the_device_answers_as_the_cpu_does(name, dtype, tolerance, tiny_folder, scorer, published):
    folder, on_cpu = (tiny_folder, scorer) if name == "tiny" else (CHECKPOINT, published)
    bodies = [
        with_images(image_bytes(), permutations=3) if name == "images" else request(permutations=3),
        request("Hi"),
    ]
    on_device, info = load_scorer(model=folder, dtype=dtype, memory_cap_bytes=4e9)
    assert info["dtype"] == ("bfloat16" if dtype == "auto" and info["device"].startswith("cuda") else "float32")
    assert info["device"] != "cpu"
    for ours, expected in zip(on_device.score_many(bodies), on_cpu.score_many(bodies), strict=True):
        assert probabilities(ours) == pytest.approx(probabilities(expected), abs=tolerance)


@pytest.mark.parametrize("name", sorted(KINDS))
def test_every_backbone_agrees_with_its_plain_path(name, snapshots):  # noqa: F811
    scorer, _ = load_scorer(model=snapshots(name), dtype="float32")
    for response, body in zip(scorer.score_many(BODIES), BODIES, strict=True):
        assert_same(response, score_plain(scorer, body))


def test_an_unmerged_adapter_is_applied(published):
    unmerged = load(Settings(model=[CHECKPOINT], adapter=CHECKPOINT / "adapter", merge=False, dtype="float32"))
    merged, _ = load_scorer(model=CHECKPOINT, adapter=CHECKPOINT / "adapter", device="cpu")
    assert probabilities(unmerged.score(request())) == pytest.approx(probabilities(merged.score(request())), abs=1e-3)
    assert_differ(unmerged.score(request()), published.score(request()))


@pytest.mark.parametrize("name", ["tiny", "checkpoint"])
def test_training_on_the_device_learns(name, tiny_folder, tmp_path):
    output = train(tmp_path, tiny_folder if name == "tiny" else CHECKPOINT, precision="auto")
    scorer, _ = load_scorer(model=output, device="cpu")
    assert [scorer.score(record(n))["answers"]["which"]["choice"] for n in (100, 101)] == ["aaa", "ooo"]
