"""What is chosen for CUDA, as far as a CPU can check it."""

import json

import pytest
import torch
import transformers

from schema_head import load_scorer
from schema_head.model import runtime
from schema_head.model.backbones import shared
from schema_head.model.backbones.loading import load_backbone, read_config
from schema_head.model.kinds.head import HeadPredictor
from schema_head.model.runtime import pick_device, pick_dtype
from schema_head.protocol import SetupError
from tests.model.test_backbones import DECODER
from tests.model.test_pretrained import write_lm
from tests.support import assert_same, request

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def card(monkeypatch):
    """A card that passes the trial product. Its models are really on the CPU; `card` lists where they were meant."""
    meant = []

    def load(snapshot, device, dtype):
        meant.append(device.type)
        return load_backbone(snapshot, torch.device("cpu"), dtype)

    monkeypatch.setattr(shared, "load_backbone", load)
    monkeypatch.setattr(runtime, "_multiply_on", lambda _: None)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "empty_cache", failing(RuntimeError(NO_KERNEL)))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (10**9, 10**9))
    return meant


@pytest.mark.parametrize(
    ("card", "dtype"), [((7, 0), torch.float32), ((7, 5), torch.float32), ((8, 0), torch.bfloat16)]
)
def test_bfloat16_is_not_picked_where_it_is_emulated(card, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    assert pick_dtype("auto", torch.device("cuda")) == dtype


def test_cudnn_attention_is_off_for_a_pass_only(scorer):
    seen = set()
    torch.backends.cuda.enable_cudnn_sdp(True)
    scorer.run([scorer.plan(request())], pause=lambda: seen.add(torch.backends.cuda.cudnn_sdp_enabled()))
    assert (seen, torch.backends.cuda.cudnn_sdp_enabled()) == ({False}, True)


def test_a_card_that_works_is_used(card, tiny_folder, caplog):
    load_scorer(model=tiny_folder)
    assert (card, caplog.text) == (["cuda"], "")


def test_a_card_that_torch_has_no_kernels_for_is_passed_over(card, monkeypatch, caplog):
    monkeypatch.setattr(runtime, "_multiply_on", failing(torch.AcceleratorError(f"{NO_KERNEL}\nFor debugging...")))
    assert pick_device("auto").type == "cpu"
    assert caplog.messages == [f"Using the CPU, because this torch cannot compute on cuda: {NO_KERNEL}"]
    with pytest.raises(SetupError, match=f"cannot compute on cuda:0. Use --device cpu. {NO_KERNEL}$"):
        pick_device("cuda:0")


def test_the_trial_product_needs_a_device_that_computes():
    runtime._multiply_on(torch.device("cpu"))
    with pytest.raises(RuntimeError):
        runtime._multiply_on(torch.device("meta"))


@pytest.mark.parametrize("fault", ["free on cuda", "CUDA out of memory"])
def test_a_model_that_a_card_cannot_hold_or_run_goes_to_the_cpu(fault, card, tiny_folder, scorer, monkeypatch, caplog):
    logits = HeadPredictor.logits

    def on_the_cpu_only(*arguments, **given):
        if card[-1] == "cuda":
            raise torch.OutOfMemoryError(fault)
        return logits(*arguments, **given)

    monkeypatch.setattr(HeadPredictor, "logits", on_the_cpu_only)
    if fault == "free on cuda":
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 10**9))
    with pytest.raises(SetupError, match=fault):
        load_scorer(model=tiny_folder, device="cuda")
    assert_same(load_scorer(model=tiny_folder)[0].score(request()), scorer.score(request()))
    assert card == ["cuda", "cuda"] * (fault != "free on cuda") + ["cpu"]
    (message,) = caplog.messages
    assert message.startswith("Using the CPU")
    assert fault in message


def test_a_bad_file_is_not_blamed_on_the_card(card, tiny_folder, tmp_path, caplog):
    with pytest.raises(SetupError, match=r"tokenizer\.json does not exist"):
        load_scorer(model=tiny_folder, tokenizer=tmp_path)
    assert (card, caplog.text) == (["cuda"], "")


@pytest.mark.parametrize("asked", [None, "kernels-community/flash-attn2", "flash_attention_2"])
def test_no_kernel_is_fetched(asked, tiny_folder, tmp_path, monkeypatch):
    write_lm(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"attn_implementation": asked}))
    monkeypatch.setattr("transformers.modeling_utils.kernelize", failing(AssertionError("layers")))
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", failing(AssertionError("attention")))
    load_scorer(model=tiny_folder, device="cpu")
    assert load_scorer(model=tmp_path, device="cpu")[0].models[0].info.attention == "sdpa"


def test_no_kernel_is_fetched_for_experts(tmp_path):
    config = DECODER | {"model_type": "qwen3_moe", "experts_implementation": "sonicmoe"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert read_config(tmp_path)._experts_implementation is None


def test_an_architecture_that_always_fetches_a_kernel_is_refused_beside_a_card(tmp_path, monkeypatch):
    transformers.RwkvConfig().save_pretrained(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(SetupError, match="remote code is never run"):
        read_config(tmp_path)
