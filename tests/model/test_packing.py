import platform

import pytest
import torch
from torch import nn

from schema_head import load_scorer
from schema_head.model import packing
from tests.model.test_backbones import BODIES
from tests.support import CHECKPOINT, assert_same, request

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="weights are packed on x86 only")


@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize("kind", ["t5", "published"])
def test_packed_weights_give_the_stock_answers(kind, merge, tiny_folder, monkeypatch):
    files = {"model": tiny_folder} if kind == "t5" else {"model": CHECKPOINT, "adapter": CHECKPOINT / "adapter"}
    stock, _ = load_scorer(**files, device="cpu")
    monkeypatch.setattr(packing, "SMALLEST_WEIGHT", 0)
    packed, _ = load_scorer(**files, device="cpu", merge=merge)
    for scorer, expected in ((stock, False), (packed, True)):
        layers = scorer.models[0].predictor.shared.backbone.module.modules()
        assert any(isinstance(layer, packing.PackedLinear) for layer in layers) == expected
    for pair in zip(packed.score_many(BODIES), stock.score_many(BODIES), strict=True):
        assert_same(*pair)


def test_a_weight_that_two_layers_share_survives_packing():
    model = nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 512), nn.Embedding(512, 512)).requires_grad_(False)
    model[2].weight = model[1].weight = model[0].weight
    x, table = torch.randn(3, 512), model[2].weight.clone()
    expected = model[:2](x)
    packing.pack_linears(model)
    torch.testing.assert_close(model[:2](x), expected)
    assert torch.equal(model[2].weight, table)


def test_a_torch_without_the_private_operators_gives_the_same_answers(tiny_folder, scorer, monkeypatch):
    class Lacking:
        def __init__(self, operators, *names):
            self._operators, self._names = operators, names

        def __getattr__(self, name):
            if name in self._names:
                raise AttributeError(name)
            return getattr(self._operators, name)

    expected = scorer.score(body := request("The box is late. " * 40))
    monkeypatch.setattr(packing, "SMALLEST_WEIGHT", 1)
    monkeypatch.setattr(torch.ops, "mkldnn", Lacking(torch.ops.mkldnn, "_linear_pointwise"))
    monkeypatch.setattr(torch.ops, "aten", Lacking(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu"))
    assert_same(load_scorer(model=tiny_folder, device="cpu")[0].score(body), expected)
