"""`large`, end to end, against what else could run on this machine. It needs the `benchmarks` extra."""

import logging
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from transformers import T5EncoderModel, pipeline

from benchmarks import workloads, zero_shot
from benchmarks.timing import Json, Row, faster, medians
from schema_head import HeadScorer, load_scorer
from schema_head.model.folder import read_manifest
from schema_head.model.hub import locate
from schema_head.model.releases import BUNDLED
from schema_head.render.blocks import Block

logging.getLogger().setLevel(logging.WARNING)  # Importing ONNX Runtime's quantiser makes every library talk.

Run = Callable[[], Any]  # It gives a sequence, with the encoder's output first.


def _onnx_runtime(path: Path, inputs: Json) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads spin on into our turn.
    return partial(onnxruntime.InferenceSession(path, options).run, None, inputs)


def _openvino(path: Path, inputs: Json) -> Run:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Or the import reports itself to its makers.
    import openvino

    settings = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}
    return partial(openvino.Core().compile_model(path, "CPU", settings), inputs)


def _exported(stock: T5EncoderModel, ids: torch.Tensor, folder: Path) -> dict[str, Run]:
    exact, by_tensor, by_block = (folder / f"{name}.onnx" for name in ("exact", "tensor", "block"))
    torch.onnx.export(stock, (ids,), exact, input_names=["ids"], verbose=False, dynamo=False)
    quantize_dynamic(exact, by_tensor, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    blocks = MatMulNBitsQuantizer(str(exact), bits=8, is_symmetric=True, accuracy_level=4)
    blocks.process()
    blocks.model.save_model_to_file(str(by_block))
    inputs = {"ids": ids.numpy()}
    return {
        "ONNX Runtime, float32": _onnx_runtime(exact, inputs),
        "ONNX Runtime, int8 with a scale for each tensor": _onnx_runtime(by_tensor, inputs),
        "ONNX Runtime, int8 in blocks": _onnx_runtime(by_block, inputs),
        "OpenVINO, int8 in blocks": _openvino(by_block, inputs),
    }


def _error(rounded: Any, exact: Any) -> str:
    return f"{np.mean(np.linalg.norm(np.subtract(rounded, exact), axis=-1) / np.linalg.norm(exact, axis=-1)):.1%}"


@torch.no_grad()
def encoders(_: HeadScorer) -> Iterator[Row]:
    """Times our whole request against other engines' bare encoder, and gives int8's error in the last layer."""
    ours = {dtype: load_scorer(model="large", device="cpu", dtype=dtype)[0] for dtype in ("float32", "int8")}
    body = workloads.sized(ours["int8"], 128, workloads.opinions(1))
    tokens = ours["int8"].plan(body).encoded.prompts[0].ids
    exact, rounded = (
        workloads.network(one).shared.backbone.prefill([Block(tokens)], ["final"]) for one in ours.values()
    )
    source = read_manifest(BUNDLED / "large").backbone
    stock = T5EncoderModel.from_pretrained(locate(source.name, source.revision), attn_implementation="eager")
    theirs: dict[str, Run] = {"transformers, float32": partial(stock, ids := torch.tensor([tokens]))}
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        theirs |= _exported(stock, ids, Path(folder))
    logging.disable(logging.NOTSET)
    outputs = {name: np.asarray(run()[0]) for name, run in theirs.items()}
    in_float32, in_int8, *others = medians([*(partial(one.score, body) for one in ours.values()), *theirs.values()], 9)
    work = f"`large`: one request of {len(tokens)} tokens, in"
    for (name, output), seconds in zip(outputs.items(), others, strict=True):
        if "int8" in name:
            rival = f"{name} (error {_error(output, outputs['transformers, float32'])})"
            yield faster(f"{work} int8 (error {_error(rounded.numpy(), exact.numpy())})", rival, in_int8, seconds)
        else:
            yield faster(f"{work} float32", name, in_float32, seconds)


def pipelines(_: HeadScorer) -> Iterator[Row]:
    large, _info = load_scorer(model="large", device="cpu")
    question = {"q": workloads.choice("What is it about?", workloads.SUBJECTS[:5])}
    body: Json = {"state": workloads.state(large, 50), "questions": question}
    classify = pipeline("zero-shot-classification", str(locate(zero_shot.MODEL)), device="cpu")
    theirs = partial(zero_shot.zero_shot, classify, body["state"], large.plan(body).request.questions["q"])
    theirs()
    yield faster(
        "`large`: 5 options, a 50-token state",
        "The zero-shot pipeline on bart-large-mnli",
        *medians([partial(large.score, body), theirs], 7),
    )
