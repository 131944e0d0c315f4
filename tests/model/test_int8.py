"""--dtype int8: near float32, the same on every processor, and blind to batch-mates."""

import copy
import os
import subprocess
import sys

import pytest
import torch
import transformers
from torch import nn

from benchmarks.plain import score_plain
from benchmarks.timing import largest_gap
from schema_head import load_scorer
from schema_head.model import int8, memory
from schema_head.model.int8_cache import Int8Cache
from schema_head.protocol import SetupError
from tests.model.test_backbones import BODIES, DECODER, KINDS, snapshots  # noqa: F401
from tests.model.test_pretrained import LANGUAGE_MODELS, write, write_lm, write_nli
from tests.support import CHECKPOINT, FIXTURES, ROOT, assert_same, probabilities, request, write_model

pytestmark = pytest.mark.skipif(not int8.has_int8(torch.device("cpu")), reason="needs an x86 processor with AVX2")


def quantised(layer):
    int8.quantise(holder := nn.Sequential(layer), [holder])
    return holder[0]


def check(bodies=BODIES, tolerance=0.05, **model):
    exact, before = load_scorer(**model, device="cpu")
    rounded, after = load_scorer(**model, device="cpu", dtype="int8")
    assert (before["dtype"], after["dtype"], after["fingerprint"]) == ("float32", "int8", before["fingerprint"])
    together = rounded.score_many(bodies)
    assert 0 < max(map(largest_gap, together, exact.score_many(bodies))) < tolerance
    for body, response in zip(bodies, together, strict=True):
        assert probabilities(response) == pytest.approx(probabilities(rounded.score(body)), abs=1e-5)
    return rounded


@pytest.mark.parametrize("name", sorted(KINDS))
def test_every_backbone(name, snapshots):  # noqa: F811
    check(model=snapshots(name))


@pytest.mark.parametrize("name", sorted(LANGUAGE_MODELS))
def test_a_language_model(name, tmp_path):
    write_lm(tmp_path, name)
    check(model=tmp_path, tolerance=0.1)


def test_an_nli_model(tmp_path):
    write_nli(tmp_path)
    check(model=tmp_path)


def test_a_fixed_label_model():
    stored = FIXTURES / "format-1"
    files = {"snapshot": stored / "backbone", "model": stored / "labels-model"}
    questions = load_scorer(**files)[0].models[0].info.questions
    check([request(state, questions) for state in ("XXXX 2", "ooo", "A longer state. " * 9)], **files)


def test_a_merged_adapter_and_the_plain_path(tiny_folder):
    scorer = check(model=tiny_folder)
    assert largest_gap(scorer.score(request()), score_plain(scorer, request())) < 0.05


def test_an_unmerged_adapter():
    check(model=CHECKPOINT, adapter=CHECKPOINT / "adapter", merge=False)


def test_several_adapters_share_one_backbone(tiny_folder, t5_snapshot, tmp_path):
    other = write_model(tmp_path / "other", t5_snapshot, seed=1)
    scorer = check([request() | {"model": name} for name in ("tiny", "other")], model=[tiny_folder, other])
    assert scorer.models[0].predictor.shared is scorer.models[1].predictor.shared


def error(layer, x, smooth=False):
    expected, holder = layer(x), nn.Sequential(copy.deepcopy(layer))
    int8.quantise(holder, [holder], (lambda: holder(x[:1])) if smooth else None)
    return ((holder(x) - expected).norm(dim=2) / expected.norm(dim=2)).max()


@pytest.mark.parametrize("width", [256, 48, 7])
def test_each_token_has_its_own_scale(width):
    torch.manual_seed(0)
    x = torch.randn(3, 9, width) * torch.tensor([0, 1, 1e4])[:, None, None]
    assert error(nn.Linear(width, 40).requires_grad_(False), x) < 0.03


def test_an_outlier_does_not_drown_the_other_inputs():
    torch.manual_seed(0)
    layer, x = nn.Linear(256, 40).requires_grad_(False), torch.randn(2, 9, 256)
    x[..., 3] = 100
    layer.weight[:, 3] /= 100
    assert error(layer, x) < 0.15  # Unturned, the others would get about one step each, and the error pass 0.2.
    assert error(layer, x, smooth=True) < 0.03


def test_cached_weights_give_the_same_answers_and_damaged_ones_are_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    torch.manual_seed(0)
    exact, x, samples = nn.Sequential(nn.Linear(128, 64), nn.Linear(64, 8)), torch.randn(9, 128), []

    def answers():
        module = copy.deepcopy(exact).requires_grad_(False)
        int8.quantise(module, [module], lambda: samples.append(module(x[:3])), Int8Cache("model"))
        return module(x).tolist(), len(samples)

    first, _ = answers()
    assert answers() == (first, 1)
    path = max(tmp_path.rglob("*.safetensors"))
    path.write_bytes(path.read_bytes()[:-99] + bytes(99))
    assert (answers(), answers()) == ((first, 2), (first, 2))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", path)  # No folder can be made there.
    assert answers() == (first, 3)


def test_gelu_is_torchs():
    layer, x = quantised(nn.Linear(32, 64).requires_grad_(False)), 5 * torch.randn(9, 32)
    torch.testing.assert_close(layer.gelu(x), nn.functional.gelu(layer(x), approximate="tanh"))


def test_layers_that_read_one_tensor_round_it_once(tiny_folder, monkeypatch):
    scorer, _ = load_scorer(model=tiny_folder, device="cpu", dtype="int8")
    calls, rounded = [], int8._rounded
    monkeypatch.setattr(int8, "_rounded", lambda *args, **given: calls.append(1) or rounded(*args, **given))
    scorer.score(request())
    assert len(calls) == 3 * 4  # Each of three layers has seven products.


def worst_error():
    """Where every turned weight and every turned input is as large as it can be, and of one sign."""
    errors = []
    for rows, width in ((1, 64), (5, 1024), (200, 2816)):
        layer, x = nn.Linear(width, 256, bias=False).requires_grad_(False), torch.zeros(rows, width)
        layer.weight.zero_()[:, :: int8.TURNED] = x[:, :: int8.TURNED] = 1
        layer.weight[::2] *= -1
        expected = layer(x)
        errors.append(float((quantised(layer)(x) / expected - 1).abs().max()))
    return max(errors)


@pytest.mark.parametrize("instructions", ["AVX2", "AVX512_CORE"])
@pytest.mark.full
def test_products_do_not_saturate_without_vnni(instructions):
    code = "from tests.model.test_int8 import worst_error; print(worst_error())"
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=capped, cwd=ROOT)) < 0.01
    assert worst_error() < 0.01


def test_it_is_refused_where_it_cannot_run(tiny_folder, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    with pytest.raises(SetupError, match="int8 needs --device cpu, on an x86 processor with AVX2"):
        load_scorer(model=tiny_folder, device="cpu", dtype="int8")


@pytest.mark.parametrize(
    ("kind", "settings", "too_few", "enough"),
    [
        ("llama", {"num_hidden_layers": 12, "intermediate_size": 1024}, 1, 2.1),
        ("llama", {"vocab_size": 32768}, 4, 4.8),
        ("qwen3_moe", {"num_experts": 32, "num_experts_per_tok": 2, "moe_intermediate_size": 64}, 4, 6),
    ],
    ids=["dense", "large vocabulary", "experts"],
)
def test_a_language_model_needs_room_for_its_integers_and_for_what_stays_float32(
    kind, settings, too_few, enough, tmp_path, monkeypatch
):
    model, _ = write(tmp_path, transformers.AutoModelForCausalLM, kind, DECODER | settings)
    model.bfloat16().save_pretrained(tmp_path)
    monkeypatch.setattr(memory, "free_bytes", lambda: enough * model.num_parameters())
    assert load_scorer(model=tmp_path, device="cpu", dtype="int8")[1]["dtype"] == "int8"
    monkeypatch.setattr(memory, "free_bytes", lambda: too_few * model.num_parameters())
    with pytest.raises(SetupError, match="GB in int8") as refusal:
        load_scorer(model=tmp_path, device="cpu", dtype="int8")
    assert ("With --dtype bfloat16" in str(refusal.value)) == (too_few == 4)
    monkeypatch.setattr(memory, "free_bytes", lambda: 2.1 * model.num_parameters())
    with pytest.raises(SetupError, match="16 bits either") as refusal:
        load_scorer(model=tmp_path, device="cpu")
    assert ("It fits with --dtype int8" in str(refusal.value)) == (enough == 2.1)


@pytest.mark.full
@pytest.mark.parametrize("threads", [1, 3])
def test_no_batch_mate_moves_the_default_model(threads):
    scorer, before = load_scorer(device="cpu")[0], torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for body, response in zip(BODIES, scorer.score_many(BODIES), strict=True):
            assert_same(response, scorer.score(body))
    finally:
        torch.set_num_threads(before)
