import mmap
import sys

import pytest
import torch

from schema_head.model.runtime import discard, has_fast_bfloat16


@pytest.mark.parametrize(
    ("cpu", "fast"),
    [
        ({"cpu_name": "AMD EPYC", "avx512_bf16": True}, True),
        ({"cpu_name": "AMD EPYC", "avx512_bf16": False}, False),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True}, False),
        ({"cpu_name": "Intel Xeon", "avx512_bf16": True, "amx_bf16": True}, True),
    ],
)
def test_where_bfloat16_pays(cpu, fast, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: cpu)
    assert has_fast_bfloat16(torch.device("cpu")) == fast


@pytest.mark.skipif(sys.platform != "linux", reason="pages are given back on Linux only")
@pytest.mark.parametrize("size", [10, 100_000])
def test_discarding_a_tensor_spares_its_neighbours(size):
    before, middle, after = torch.ones(5001 + size + 5001).split([5001, size, 5001])
    discard(middle)
    assert before.all()
    assert after.all()
    assert middle.sum() <= min(size, mmap.PAGESIZE // 2)  # Only its two partial pages are left.
