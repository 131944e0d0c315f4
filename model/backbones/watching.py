"""Records how much each question attends to each token of its state, which tells evidence where to look."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from schema_head.model.predictor import Gaze
from schema_head.protocol import Array
from schema_head.render.blocks import Block, Ids, Prompt

WATCHED_SHARE = 0.25  # Of the layers, from the top. Lower ones attend to much the same tokens whatever is asked.
MOST_QUERIES = 128  # Of a longer question, evenly spaced tokens are watched.

Bias = Callable[[Tensor], Tensor]  # From distances between tokens to each head's bias at them.


class Watcher:
    def __init__(self, prompts: Sequence[Prompt]) -> None:
        self._sums: dict[Prompt, Tensor | float] = dict.fromkeys(prompts, 0.0)

    def see(self, queries: Mapping[Block, Tensor], keys: Mapping[Block, Tensor], bias: Bias) -> None:
        """Adds one layer's attention. Its inputs are [tokens, heads, width] for each block."""
        for prompt in self._sums:
            first, length = prompt.blocks[0], prompt.state[0].stop
            own = [first, *(block for block in prompt.blocks if first in block.parents)]
            places = torch.tensor([place for block in own for place in range(block.start, block.stop)][length:])
            step = 1 + len(places) // MOST_QUERIES
            asking = torch.cat([queries[block] for block in own])[length::step]
            scores = torch.einsum("qhd,khd->hqk", asking.float(), keys[first].float())
            scores += bias(torch.arange(len(first.ids)) - places[::step, None])
            self._sums[prompt] += scores.softmax(2).mean((0, 1))[:length].cpu()

    def gazes(self, read: Callable[[str], Ids]) -> dict[Prompt, Gaze]:
        """`read` gives the tokens of a passage."""
        sought = cache(lambda passage: _as_text(ids[1:-1] if len(ids := read(passage)) > 3 else ids))
        return {
            prompt: partial(_weigh, _as_text(prompt.blocks[0].ids[: len(sums)]), sums.double().numpy(), sought)
            for prompt, sums in self._sums.items()
            if isinstance(sums, Tensor)
        }


def _as_text(ids: Ids) -> str:
    """A character for each token, so that `str.find` finds a run of them."""
    return "".join(map(chr, ids))


def _weigh(state: str, weights: Array, sought: Callable[[str], str], passage: str) -> float:
    """The mean weight of the passage's tokens, less the two at its ends, which its neighbours may change."""
    found = weights[at : at + len(run)] if (run := sought(passage)) and (at := state.find(run)) >= 0 else weights
    return float(found.mean())
