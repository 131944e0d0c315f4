"""Other engines, each of which runs a bare encoder. It needs the `benchmarks` extra."""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn

logging.getLogger().setLevel(logging.WARNING)  # Importing ONNX Runtime's quantiser makes every library talk.

Engine = Callable[[dict[str, Any]], Any]  # From `ids` and `mask` to a sequence, with the encoder's output first.
EXACT = "ONNX Runtime, float32"


class _Encoder(nn.Module):
    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        return self.stock(input_ids=ids, attention_mask=mask).last_hidden_state


def padded(rows: Sequence[Sequence[int]]) -> dict[str, Any]:
    gaps = [max(map(len, rows)) - len(row) for row in rows]
    ids = [[*row, *[0] * gap] for row, gap in zip(rows, gaps, strict=True)]
    return {
        "ids": np.array(ids),
        "mask": np.array([[1] * len(row) + [0] * gap for row, gap in zip(rows, gaps, strict=True)]),
    }


def _onnx_runtime(path: Path) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads spin on into our turn.
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)


def _openvino(path: Path) -> Engine:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or the import reports itself to its makers.
    import openvino

    settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}
    engine: Engine = openvino.Core().compile_model(path, "CPU", settings)
    return engine


def exported(stock: nn.Module, *, int8: bool) -> dict[str, Engine]:
    """The encoder in ONNX Runtime and, with `int8`, in each engine's builds of that type too."""
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        exact, by_tensor, by_block = (Path(folder, f"{name}.onnx") for name in ("exact", "tensor", "block"))
        example = padded([range(5, 14), range(5, 9)])
        axes = {name: {0: "rows", 1: "tokens"} for name in example}
        inputs = tuple(map(torch.from_numpy, example.values()))
        torch.onnx.export(
            _Encoder(stock).eval(), inputs, exact, input_names=list(axes), dynamic_axes=axes, dynamo=False
        )
        engines = {EXACT: _onnx_runtime(exact)}
        if int8:
            quantize_dynamic(exact, by_tensor, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
            blocks = MatMulNBitsQuantizer(str(exact), bits=8, is_symmetric=True, accuracy_level=4)
            blocks.process()
            blocks.model.save_model_to_file(str(by_block))
            engines["ONNX Runtime, int8 with a scale for each tensor"] = _onnx_runtime(by_tensor)
            engines["ONNX Runtime, int8 in blocks"] = _onnx_runtime(by_block)
            engines["OpenVINO, int8 in blocks"] = _openvino(by_block)
    logging.disable(logging.NOTSET)
    return engines
