"""Index tensors that let the head run over a whole batch of prompts at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from schema_head.render.blocks import Prompt, distinct_blocks

HEAD_TYPES = ("choice", "noul", "score")  # The rows of a stored head's embeddings, whatever types the wire gains.
STATE_ROLE, PREVIEW_ROLE, QUESTION_ROLE, OPTION_ROLE = 1, 2, 3, 4
QUESTION_KIND, OPTION_KIND = 0, 1

# In query-key pairs. Padding is free below the first figure; the second bounds one attention call's memory.
FREE_PAIRS = 2**16
MAX_PAIRS = 2**22

_Group = tuple[Sequence[int], Sequence[int]]


@dataclass(frozen=True)
class Bucket:
    """Attention groups of similar size, padded to [groups, queries] and [groups, keys] with the index -1."""

    queries: Tensor
    keys: Tensor


@dataclass(frozen=True)
class Nodes:
    """The indices that the head reads a batch by. A node is a question or an option."""

    kind: Tensor
    type: Tensor
    question: Tensor  # The node of its question; for a question, itself.
    level: Tensor  # An option's canonical index.
    count: Tensor  # How many options its question has.
    leaning: Tensor  # For each option alone, what is added to its logit.
    last: Tensor  # Its last entry in the three `pool` tensors.
    pool_token: Tensor
    pool_role: Tensor
    pool_node: Tensor
    memory_token: Tensor
    to_memory: tuple[Bucket, ...]  # Keys index `memory_token`.
    to_nodes: tuple[Bucket, ...]


def index_nodes(prompts: Sequence[Prompt], device: torch.device) -> Nodes:
    blocks = distinct_blocks(prompts)
    stops = accumulate(len(block.ids) for block in blocks)
    tokens_of = {block: np.arange(stop - len(block.ids), stop) for block, stop in zip(blocks, stops, strict=True)}
    nodes: list[tuple[int, ...]] = []
    leanings: list[float] = []
    pool_token: list[int] = []
    pool_role: list[int] = []
    pool_node: list[int] = []
    memory_token: list[int] = []
    states: dict[bytes, int] = {}  # Prompts over the same state tokens share one memory.
    readers: list[tuple[list[int], range]] = []
    siblings: list[_Group] = []

    for prompt in prompts:
        row = np.concatenate([tokens_of[block] for block in prompt.blocks])
        tokens = np.concatenate([row[span.start : span.stop] for span in prompt.state])
        if (state := states.setdefault(tokens.tobytes(), len(states))) == len(readers):
            readers.append(([], range(len(memory_token), len(memory_token) + len(tokens))))
            memory_token += tokens.tolist()
        first = len(nodes)
        for spans in prompt.questions:
            question, type_index = len(nodes), HEAD_TYPES.index(spans.type)
            leanings += spans.leanings or [0.0] * len(spans.options)
            members = [(QUESTION_KIND, 0, [(PREVIEW_ROLE, spans.preview), (QUESTION_ROLE, spans.question)])]
            members += [(OPTION_KIND, level, [(OPTION_ROLE, span)]) for level, span in enumerate(spans.options)]
            for kind, level, pooled in members:
                for role, span in pooled:
                    pool_token += row[span.start : span.stop].tolist()
                    pool_role += [role] * len(span)
                    pool_node += [len(nodes)] * len(span)
                nodes.append((kind, type_index, question, level, len(spans.options), len(pool_token) - 1))
        own = range(first, len(nodes))
        siblings.append((own, own))
        readers[state][0].extend(own)

    kinds, types, questions, levels, counts, lasts = torch.tensor(nodes, device=device).unbind(1)
    return Nodes(
        kind=kinds,
        type=types,
        question=questions,
        level=levels,
        count=counts,
        leaning=torch.tensor(leanings, device=device),
        last=lasts,
        pool_token=torch.tensor(pool_token, device=device),
        pool_role=torch.tensor(pool_role, device=device),
        pool_node=torch.tensor(pool_node, device=device),
        memory_token=torch.tensor(memory_token, device=device),
        to_memory=tuple(_buckets(readers, device)),
        to_nodes=tuple(_buckets(siblings, device)),
    )


def _buckets(groups: Sequence[_Group], device: torch.device) -> Iterator[Bucket]:
    """Split the groups so that padding at most doubles the work of a bucket."""
    members: list[_Group] = []
    real = height = 0
    for queries, keys in sorted(groups, key=lambda group: len(group[1])):
        pairs = len(queries) * len(keys)
        padded = (len(members) + 1) * max(height, len(queries)) * len(keys)
        if members and padded > min(MAX_PAIRS, max(FREE_PAIRS, 2 * (real + pairs))):
            yield _pad(members, device)
            members, real, height = [], 0, 0
        members.append((queries, keys))
        real, height = real + pairs, max(height, len(queries))
    yield _pad(members, device)


def _pad(groups: Sequence[_Group], device: torch.device) -> Bucket:
    sides = []
    for rows in zip(*groups, strict=True):
        width = max(map(len, rows))
        sides.append(torch.tensor([[*row, *[-1] * (width - len(row))] for row in rows], device=device))
    return Bucket(*sides)
