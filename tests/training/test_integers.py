"""Training whose frozen layers multiply in int8."""

import pytest
import torch

from schema_head import load_scorer
from schema_head.model.int8 import has_int8
from schema_head.training.integers import multiply_in_int8
from tests.training.test_continued import train
from tests.training.test_run import record

pytestmark = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs x86 with AVX2")


def test_the_output_and_the_gradient_are_nearly_those_of_float32():
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(64, 96), torch.nn.GELU(), torch.nn.Linear(96, 32))
    x, weights = torch.randn(2, 9, 64, requires_grad=True), torch.randn(2, 9, 32)

    def both():
        output = layers.requires_grad_(False)(x)
        return output, *torch.autograd.grad((output * weights).sum(), x)

    exact = both()
    multiply_in_int8([layers])
    for rounded, wanted in zip(both(), exact, strict=True):
        assert 0 < (rounded - wanted).norm() / wanted.norm() < 0.03


def test_the_adapter_learns_and_the_model_opens_in_float32(tiny_folder, tmp_path):
    scorer, _ = load_scorer(model=train(tmp_path, tiny_folder, precision="int8", without="frozen"))
    assert [scorer.score(record(n))["answers"]["which"]["choice"] for n in (100, 101)] == ["aaa", "ooo"]


def test_a_processor_without_int8_is_told_so(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("schema_head.training.learner.has_int8", lambda _: False)
    with pytest.raises(SystemExit, match="needs an x86 processor"):
        train(tmp_path, tiny_folder, precision="int8")
