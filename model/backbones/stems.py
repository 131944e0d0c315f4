"""The blocks as the lowest layers read them, in which each state stands once, apart from its questions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from schema_head.render.blocks import Block, Stem


def apart_from_stems(blocks: Sequence[Block]) -> tuple[list[Block], Tensor]:
    """Splits each block that has a stem into that and a child of it.

    Returns the new blocks, and for each token of the given ones its place among the tokens of the new.
    """
    stems: dict[Stem, Block] = {}
    parts: dict[Block, tuple[Block, ...]] = {}
    for block in blocks:
        if block.stem:
            stem = stems.setdefault(block.stem, Block(block.stem.ids))
            parts[block] = stem, Block(block.ids[stem.stop :], stem.stop, (stem,), stem=block.stem)
        else:
            parts[block] = (replace(block, parents=tuple(part for one in block.parents for part in parts[one])),)
    used = [part for block in blocks for part in parts[block]]
    lower = list(dict.fromkeys(used))
    starts = dict(zip(lower, accumulate((len(block.ids) for block in lower), initial=0), strict=False))
    return lower, torch.cat([starts[part] + torch.arange(len(part.ids)) for part in used])
