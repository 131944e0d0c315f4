"""What a fixed-label model adds to its sentence encoder: pooling, a linear term for each label, and their centres."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from schema_head.model.pooling import Pooling, PoolingMode
from schema_head.render.blocks import Block, token_count

WEIGHTS_FILE = "label_term.safetensors"

Windows = Sequence[Block]  # Of one text.


class LabelTerm(nn.Module):
    def __init__(self, pooling: Pooling, hidden_size: int, labels: int) -> None:
        super().__init__()
        self.taps, self._modes = (pooling.tap,), pooling.modes
        self.dense, width = nn.Sequential(), hidden_size * len(pooling.modes)
        for layer in pooling.dense:
            self.dense.append(nn.Sequential(nn.Linear(width, layer.out_features), getattr(nn, layer.activation)()))
            width = layer.out_features
        self.linear = nn.Linear(width, labels)
        self.centres = nn.Buffer(torch.zeros(labels, width))  # The mean direction of each label's rows.

    def pool(self, features: Tensor, windows: Sequence[Block]) -> Tensor:
        """A vector for each window, made as the encoder's makers do it."""
        tokens, lengths = (
            features[:, 0].float(),
            torch.tensor([len(one.ids) for one in windows], device=features.device),
        )
        vectors: Tensor = self.dense(torch.cat([_pool(mode, tokens, lengths) for mode in self._modes], dim=1))
        return vectors

    def distances(self, vectors: Tensor) -> Tensor:
        """Each text's distance from each label's centre: 0 at the centre, and 1 at a right angle to it."""
        return (1 - vectors @ self.centres.T).clamp(min=0)


def join(vectors: Tensor, texts: Sequence[Windows]) -> Tensor:
    """For each text, the mean of its windows' vectors, weighted by their tokens, at unit length."""
    owners = torch.tensor([index for index, text in enumerate(texts) for _ in text], device=vectors.device)
    weights = vectors.new_tensor([len(one.ids) / max(1, token_count(text)) for text in texts for one in text])
    sums = vectors.new_zeros(len(texts), vectors.shape[1])
    return functional.normalize(sums.index_add(0, owners, vectors * weights[:, None]))


def _pool(mode: PoolingMode, tokens: Tensor, lengths: Tensor) -> Tensor:
    if mode in ("cls", "lasttoken"):
        return tokens[lengths.cumsum(0) - (lengths if mode == "cls" else 1)]
    window, pooled = torch.repeat_interleave(lengths), tokens.new_zeros(len(lengths), tokens.shape[1])
    if mode == "mean":
        return pooled.index_add(0, window, tokens) / lengths[:, None].clamp(min=1)
    return pooled.scatter_reduce(0, window[:, None].expand_as(tokens), tokens, "amax", include_self=False)
