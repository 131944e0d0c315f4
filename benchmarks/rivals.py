"""Our models, end to end, against what else could run on this machine. It needs the `benchmarks` extra."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, T5EncoderModel, pipeline

from benchmarks import workloads, zero_shot
from benchmarks.exported import EXACT, Engine, exported, padded
from benchmarks.llama import completion, in_q8
from benchmarks.timing import Json, Row, faster, medians
from schema_head import HeadScorer, load_scorer
from schema_head.model.hub import locate
from schema_head.render.blocks import Block

PEER_BATCH = 32  # Texts of like length, as sentence-transformers batches them.


def _tokens(scorer: HeadScorer, body: Json) -> Sequence[int]:
    return scorer.plan(body).encoded.prompts[0].ids


def _in_bulk(engine: Engine, rows: Sequence[Sequence[int]], together: int) -> None:
    ordered = sorted(rows, key=len)
    for start in range(0, len(rows), together):
        engine(padded(ordered[start : start + together]))


def _error(rounded: Any, exact: Any) -> str:
    return f"{np.mean(np.linalg.norm(np.subtract(rounded, exact), axis=-1) / np.linalg.norm(exact, axis=-1)):.1%}"


@torch.no_grad()
def encoders(_: HeadScorer) -> Iterator[Row]:
    """Times whole requests to `large` against other engines' bare encoder, and gives int8's error in the last layer."""
    exact, ours = (load_scorer(model="large", device="cpu", dtype=dtype)[0] for dtype in ("float32", "int8"))
    body, bodies = workloads.sized(ours, 128, one := workloads.opinions(1)), workloads.mixed(ours, 6, 60, 400, one)
    tokens, rows = _tokens(ours, body), [_tokens(ours, own) for own in bodies]
    features = [workloads.network(own).backbone.prefill([Block(tuple(tokens))], ["final"]) for own in (ours, exact)]
    theirs = exported(
        T5EncoderModel.from_pretrained(ours.models[0].spec.snapshot, attn_implementation="eager"), int8=True
    )
    outputs = {name: np.array(engine(padded([tokens]))[0]) for name, engine in theirs.items()}
    errors = {name: f"{name} (error {_error(output, outputs[EXACT])})" for name, output in outputs.items()}

    calls = [partial(engine, padded([tokens])) for engine in theirs.values()]
    in_int8, in_float32, unrounded, *others = medians(
        [partial(ours.score, body), partial(exact.score, body), *calls], 7
    )
    work, rounded = f"`large` in int8 (error {_error(*features)})", list(theirs)[1:]
    yield faster(f"`large` in float32: one request of {len(tokens)} tokens", EXACT, in_float32, unrounded)
    for name, seconds in zip(rounded, others, strict=True):
        yield faster(f"{work}: one request of {len(tokens)} tokens", errors[name], in_int8, seconds)
    # So few rows differ too much in length for padding to pay.
    bulk = [partial(_in_bulk, theirs[name], rows, 1) for name in rounded]
    in_int8, *others = medians([partial(ours.score_many, bodies), *bulk], 3)
    for name, seconds in zip(rounded, others, strict=True):
        yield faster(f"{work}: in bulk, 60 to 400 tokens", errors[name], in_int8, seconds)


def labels(_: HeadScorer) -> Iterator[Row]:
    """Times a fixed-label model, from the text to the response, against its bare encoder. Both are in float32."""
    with workloads.ticket_model() as folder:
        ours, _info = load_scorer(model=folder, device="cpu")
    theirs = exported(AutoModel.from_pretrained(ours.models[0].spec.snapshot), int8=False)[EXACT]
    bodies = [{"state": text, "questions": ours.models[0].info.questions} for text in workloads.tickets(16)]
    rows = [_tokens(ours, body) for body in bodies]
    one = medians([partial(ours.score, bodies[0]), partial(theirs, padded(rows[:1]))], 51)
    yield faster(f"A fixed-label model: one text of {len(rows[0])} tokens", EXACT, *one)
    many = medians([partial(ours.score_many, bodies), partial(_in_bulk, theirs, rows, PEER_BATCH)], 7)
    yield faster(f"A fixed-label model: {len(rows)} such texts", EXACT, *many)


def llama(_: HeadScorer) -> Iterator[Row]:
    """Times `xl` against llama.cpp, which must be on the PATH."""
    ours, _info = load_scorer(model="xl", device="cpu", dtype="int8")
    body = workloads.sized(ours, 512, workloads.NOUL)
    with in_q8(ours.models[0].spec.snapshot) as http:
        seconds = medians([partial(ours.score, body), partial(completion, http, _tokens(ours, body))], 2)
    yield faster("`xl` in int8: one request of 512 tokens", "llama.cpp, Q8_0", *seconds)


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
