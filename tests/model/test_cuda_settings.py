"""What is chosen for CUDA, as far as a CPU can check it."""

import pytest
import torch

from schema_head.model.runtime import pick_dtype
from tests.support import request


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
