"""The schema head: tapped hidden states in, one logit per option out."""

from collections.abc import Sequence
from typing import Self

import torch
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from schema_head.model.head_layers import InteractBlock, RouteBlock, norm
from schema_head.model.nodes import HEAD_TYPES, OPTION_KIND, STATE_ROLE, Nodes
from schema_head.model.pooling import Tap

_ROLES, _LEVELS = 5, 10
_LEVEL_FEATURES = 33
_LEVEL_WAVES = 6


class HeadSizes(BaseModel):
    """A head's widths and depths. The defaults are the published 8B head's."""

    model_config = ConfigDict(frozen=True)

    d: PositiveInt = 1024
    heads: PositiveInt = 16
    ffn: PositiveInt = 2816
    ord_hidden: PositiveInt = 256
    route_blocks: NonNegativeInt = 2
    interact_blocks: NonNegativeInt = 2
    max_nodes: PositiveInt = 4096

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.d % self.heads:
            raise ValueError(f"d ({self.d}) is not a multiple of heads ({self.heads})")
        return self


class SchemaHead(nn.Module):
    def __init__(self, sizes: HeadSizes, hidden_size: int, taps: Sequence[Tap]) -> None:
        super().__init__()
        self.sizes = sizes
        self.taps = tuple(taps)
        d = sizes.d
        self.tap_norms = nn.ModuleList(norm(hidden_size) for _ in taps)
        self.tap_mix = nn.Parameter(torch.zeros(len(taps)))
        self.tap_gain = nn.Parameter(torch.ones(1))
        self.in_proj = nn.Linear(hidden_size, d, bias=False)
        self.role_emb = nn.Embedding(_ROLES, d)
        self.qtype_emb = nn.Embedding(len(HEAD_TYPES), d)
        self.kind_emb = nn.Embedding(2, d)
        self.pool_query = nn.Parameter(torch.zeros(2, d))
        self.pool_key = nn.Linear(d, d, bias=False)
        self.pool_out = nn.Linear(2 * d, d, bias=False)
        self.ord_mlp = _mlp(_LEVEL_FEATURES, sizes.ord_hidden, d)
        self.route = nn.ModuleList(RouteBlock(d, sizes.heads, sizes.ffn) for _ in range(sizes.route_blocks))
        self.interact = nn.ModuleList(InteractBlock(d, sizes.heads, sizes.ffn) for _ in range(sizes.interact_blocks))
        self.final_norm = norm(d)
        self.scorer = _mlp(3 * d, d, 1)
        self.log_temp = nn.Parameter(torch.zeros(len(HEAD_TYPES)))
        for embedding in (self.role_emb, self.qtype_emb, self.kind_emb):
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, features: Tensor, nodes: Nodes) -> Tensor:
        """From features of [tokens, taps, hidden] to logits: prompt by prompt, with options in canonical order."""
        weights = self.tap_gain * self.tap_mix.softmax(0)
        mixed = sum(weights[j] * tap_norm(features[:, j].float()) for j, tap_norm in enumerate(self.tap_norms))
        tokens = self.in_proj(mixed)
        memory = tokens[nodes.memory_token] + self.role_emb.weight[STATE_ROLE]

        x = self._pool(tokens[nodes.pool_token] + self.role_emb(nodes.pool_role), nodes)
        x = x + self.qtype_emb(nodes.type) + self.kind_emb(nodes.kind)
        is_option = nodes.kind == OPTION_KIND
        levels = (is_option & (nodes.type == HEAD_TYPES.index("score"))).nonzero()[:, 0]
        x = x.index_add(0, levels, self.ord_mlp(_level_features(nodes.level[levels], nodes.count[levels])))
        for block in (*self.route, *self.interact):
            x = block(x, memory, nodes)

        x = self.final_norm(x)
        option, question = x[is_option], x[nodes.question[is_option]]
        scores: Tensor = self.scorer(torch.cat([option, question, option * question], dim=1))[:, 0]
        return scores / self.log_temp.exp()[nodes.type[is_option]] + nodes.leaning

    def _pool(self, entries: Tensor, nodes: Nodes) -> Tensor:
        """A softmax-weighted sum over each node's tokens, joined with its last token."""
        owner, count = nodes.pool_node, len(nodes.kind)
        queries = self.pool_query @ self.pool_key.weight / self.sizes.d**0.5
        scores = (entries * queries[nodes.kind[owner]]).sum(1)
        peak = scores.new_full((count,), -torch.inf).scatter_reduce(0, owner, scores.detach(), "amax")
        weights = (scores - peak[owner]).exp()
        weights = weights / weights.new_zeros(count).index_add(0, owner, weights)[owner]
        pooled = entries.new_zeros(count, self.sizes.d).index_add(0, owner, weights[:, None] * entries)
        output: Tensor = self.pool_out(torch.cat([pooled, entries[nodes.last]], dim=1))
        return output


def _mlp(inputs: int, inner: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, inner), nn.GELU(), nn.Linear(inner, outputs))


def _level_features(level: Tensor, count: Tensor) -> Tensor:
    place = (level / (count - 1).clamp(min=1))[:, None]  # A lone level, which the format leaves out, is at 0.
    angles = torch.pi * place * torch.arange(1, _LEVEL_WAVES + 1, device=level.device)
    parts = [
        place,
        count[:, None] / _LEVELS,
        functional.one_hot(level, _LEVELS),
        functional.one_hot(count, _LEVELS + 1)[:, 2:],
        torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1),
    ]
    return torch.cat([part.float() for part in parts], dim=1)
