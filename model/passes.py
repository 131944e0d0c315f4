"""A batch's prompts in passes of bounded size, and their logits put back in each request's order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from schema_head.model.combining import combine
from schema_head.model.predictor import Gaze, Logits, Remarks
from schema_head.protocol import Array
from schema_head.render.blocks import Block, Encoded, Prompt, token_count

# A pass takes one prompt and at most this many more tokens, which bounds the memory of the largest requests.
PASS_TOKENS = 16384


@dataclass(frozen=True)
class Reading:
    """What a model makes of one prompt."""

    logits: list[Array]  # For each question, its options in canonical order.
    remarks: Remarks | None = None  # About the whole request, which is then this one prompt.
    gaze: Gaze | None = None  # If the prompt is watched.


def all_prompts(batch: Sequence[Encoded]) -> list[Prompt]:
    return [prompt for encoded in batch for prompt in encoded.prompts]


def gathered(batch: Sequence[Encoded], readings: Mapping[Prompt, Reading], prefill_ms: float, head_ms: float) -> Logits:
    """Puts the prompts' readings together by request."""
    remarks = {encoded: own for encoded in batch if (own := readings[encoded.prompts[0]].remarks)}
    for encoded in batch:
        if encoded.watched:
            remarks[encoded] = Remarks(gazes=[gaze for one in encoded.rotations[0] if (gaze := readings[one].gaze)])
    return Logits({encoded: _by_question(encoded, readings) for encoded in batch}, prefill_ms, head_ms, remarks)


def _by_question(encoded: Encoded, readings: Mapping[Prompt, Reading]) -> list[Array]:
    by_rotation = ([row for prompt in prompts for row in readings[prompt].logits] for prompts in encoded.rotations)
    tables = [np.array(rows) for rows in zip(*by_rotation, strict=True)]
    if not encoded.in_windows:
        return tables
    samples = [prompt.sample for prompt in encoded.rotations[0] for _ in prompt.questions]
    spans = pairwise(accumulate(encoded.readings, initial=0))
    return [combine(np.stack(tables[start:stop]), sum(samples[start:stop])) for start, stop in spans]


def passes(batch: Sequence[Encoded], *, mixed: bool) -> Iterator[list[Prompt]]:
    """Splits a batch's prompts into passes. `mixed` lets a pass hold several requests."""
    for requests in [batch] if mixed else [[encoded] for encoded in batch]:
        yield from _bounded(all_prompts(requests))


def _bounded(prompts: Sequence[Prompt]) -> Iterator[list[Prompt]]:
    part: list[Prompt] = []
    seen: set[Block] = set()
    extra = 0
    for prompt in prompts:
        if part:
            extra += token_count(block for block in prompt.blocks if block not in seen)
            if extra > PASS_TOKENS:
                yield part
                part, seen, extra = [], set(), 0
        part.append(prompt)
        seen.update(prompt.blocks)
    yield part
