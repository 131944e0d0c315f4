"""`base`, end to end, against what else could run on this machine. It needs the `benchmarks` extra."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnxruntime
import torch
from transformers import T5EncoderModel, pipeline

from benchmarks import workloads, zero_shot
from benchmarks.timing import Json, Row, check_equal, faster, medians
from schema_head import HeadScorer
from schema_head.model.folder import read_manifest
from schema_head.model.hub import locate
from schema_head.model.releases import BUNDLED, DEFAULT_MODEL


def encoders(base: HeadScorer) -> Iterator[Row]:
    body = workloads.sized(base, 128, workloads.opinions(1))
    check_equal(base.score(body), workloads.plain(base, body))
    ids = torch.tensor([base.plan(body).encoded.prompts[0].ids])
    source = read_manifest(BUNDLED / DEFAULT_MODEL).backbone
    stock = T5EncoderModel.from_pretrained(locate(source.name, source.revision)).requires_grad_(False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads spin on into our turn.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(stock, (ids,), path := Path(folder, "encoder.onnx"), input_names=["ids"], verbose=False)
        session = onnxruntime.InferenceSession(path, options)
    exported = partial(session.run, None, {"ids": ids.numpy()})
    torch.testing.assert_close(torch.from_numpy(exported()[0]), stock(ids).last_hidden_state, atol=1e-4, rtol=1e-3)
    ours, eager, onnx = medians([partial(base.score, body), partial(stock, ids), exported], 25)
    yield faster(f"One request of {ids.numel()} tokens", "The bare encoder in transformers", ours, eager)
    yield faster("The same", "The bare encoder in ONNX Runtime", ours, onnx)


def pipelines(base: HeadScorer) -> Iterator[Row]:
    question = {"q": workloads.choice("What is it about?", workloads.SUBJECTS[:5])}
    body: Json = {"state": workloads.state(base, 50), "questions": question}
    classify = pipeline("zero-shot-classification", zero_shot.MODEL, device="cpu")
    theirs = partial(zero_shot.zero_shot, classify, body["state"], base.plan(body).request.questions["q"])
    theirs()
    yield faster(
        "5 options, a 50-token state",
        "The zero-shot pipeline on bart-large-mnli",
        *medians([partial(base.score, body), theirs], 5),
    )
