"""A batch's prompts in passes of bounded size, and their logits put back in each request's order."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from schema_head.model.combining import combine
from schema_head.protocol import Array
from schema_head.render.blocks import Block, Encoded, Prompt, token_count

# A pass takes one prompt and at most this many more tokens, which bounds the memory of the largest requests.
PASS_TOKENS = 16384

ByPrompt = dict[Prompt, list[Array]]  # For each question of a prompt, its options in canonical order.


def all_prompts(batch: Sequence[Encoded]) -> list[Prompt]:
    return [prompt for encoded in batch for prompt in encoded.prompts]


def by_question(encoded: Encoded, by_prompt: ByPrompt) -> list[Array]:
    by_rotation = ([row for prompt in prompts for row in by_prompt[prompt]] for prompts in encoded.rotations)
    readings = [np.stack(rows) for rows in zip(*by_rotation, strict=True)]
    spans = pairwise(accumulate(encoded.readings or [1] * len(readings), initial=0))
    samples = [prompt.sample for prompt in encoded.rotations[0] for _ in prompt.questions]
    return [combine(np.stack(readings[start:stop]), sum(samples[start:stop])) for start, stop in spans]


def passes(batch: Sequence[Encoded], *, shared: bool, mixed: bool) -> Iterator[list[Prompt]]:
    """`mixed` lets a pass hold several requests."""
    for requests in [batch] if mixed else [[encoded] for encoded in batch]:
        yield from _bounded(all_prompts(requests), shared)


def _bounded(prompts: Sequence[Prompt], shared: bool) -> Iterator[list[Prompt]]:
    part: list[Prompt] = []
    seen: set[Block] = set()
    extra = 0
    for prompt in prompts:
        if part:
            extra += token_count(block for block in prompt.blocks if not (shared and block in seen))
            if extra > PASS_TOKENS:
                yield part
                part, seen, extra = [], set(), 0
        part.append(prompt)
        seen.update(prompt.blocks)
    yield part
