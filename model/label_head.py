"""The head of a fixed-label model in formats 1 to 3: a linear term, with the schema head as its residual."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from schema_head.model.head import HeadSizes, SchemaHead, Tap
from schema_head.model.nodes import OPTION_KIND, Nodes


class LabelHead(SchemaHead):
    def __init__(self, sizes: HeadSizes, hidden_size: int, taps: Sequence[Tap], labels: int) -> None:
        super().__init__(sizes, hidden_size, taps)
        self.label_term = nn.Linear(hidden_size, labels)

    def forward(self, features: Tensor, nodes: Nodes) -> Tensor:
        by_label = self.label_term(_embed(features[nodes.memory_token], nodes.memory_state))
        is_option = nodes.kind == OPTION_KIND
        return torch.add(super().forward(features, nodes), by_label[nodes.state[is_option], nodes.label[is_option]])


def _embed(features: Tensor, owner: Tensor) -> Tensor:
    """For each owner of tokens, the mean of their first tap, at unit length. Owners count up from 0."""
    sums = features.new_zeros(int(owner[-1]) + 1, features.shape[2], dtype=torch.float32)
    return functional.normalize(sums.index_add(0, owner, features[:, 0].float()))
