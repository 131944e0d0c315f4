"""The schema head's attention blocks. Attribute names are the tensor names of the checkpoint format."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from schema_head.model.nodes import OPTION_KIND, Bucket, Nodes

# How node a stands to another node c, indexed by [a is an option][c is an option][same question].
_RELATIONS = (((6, 0), (7, 3)), ((5, 2), (4, 1)))


def norm(width: int) -> nn.RMSNorm:
    return nn.RMSNorm(width, eps=1e-6)


class FeedForward(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.w1 = nn.Linear(width, inner, bias=False)
        self.w3 = nn.Linear(width, inner, bias=False)
        self.w2 = nn.Linear(inner, width, bias=False)
        nn.init.zeros_(self.w2.weight)  # A new block starts as the identity.

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.w2(functional.silu(self.w1(x)) * self.w3(x))
        return output


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.o = (nn.Linear(width, width, bias=False) for _ in range(4))
        nn.init.zeros_(self.o.weight)

    def forward(
        self, x: Tensor, y: Tensor, buckets: Sequence[Bucket], bias: Callable[[Bucket], Tensor] | None = None
    ) -> Tensor:
        """Each row of `x` attends to the rows of `y` in its group."""
        q, k, v = (part.unflatten(-1, (self.heads, -1)) for part in (self.q(x), self.k(y), self.v(y)))
        mixed = torch.zeros_like(q)
        for bucket in buckets:
            mask = (bucket.keys >= 0)[:, None, None, :]
            if bias is not None:
                mask = bias(bucket).masked_fill(~mask, -torch.inf)
            # Padding repeats a key of its own group, so that no value from another request is ever touched.
            keys = torch.where(bucket.keys >= 0, bucket.keys, bucket.keys[:, :1])
            attended = functional.scaled_dot_product_attention(
                q[bucket.queries].transpose(1, 2), k[keys].transpose(1, 2), v[keys].transpose(1, 2), mask
            )
            real = bucket.queries >= 0
            mixed[bucket.queries[real]] = attended.transpose(1, 2)[real]
        output: Tensor = self.o(mixed.flatten(1))
        return output


class RouteBlock(nn.Module):
    """A layer in which the nodes read the state."""

    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__()
        self.n1, self.n2, self.nkv = norm(width), norm(width), norm(width)
        self.cross = Attention(width, heads)
        self.ffn = FeedForward(width, inner)

    def forward(self, x: Tensor, memory: Tensor, nodes: Nodes) -> Tensor:
        x = x + self.cross(self.n1(x), self.nkv(memory), nodes.to_memory)
        return torch.add(x, self.ffn(self.n2(x)))


class InteractBlock(RouteBlock):
    """A layer in which the nodes read the other nodes of their prompt, and then the state."""

    def __init__(self, width: int, heads: int, inner: int) -> None:
        super().__init__(width, heads, inner)
        self.n3 = norm(width)
        self.self_attn = Attention(width, heads)
        self.rel_bias = nn.Parameter(torch.zeros(8, heads))

    def forward(self, x: Tensor, memory: Tensor, nodes: Nodes) -> Tensor:
        normed = self.n1(x)
        x = x + self.self_attn(normed, normed, nodes.to_nodes, lambda bucket: self._bias(bucket, nodes))
        x = x + self.cross(self.n2(x), self.nkv(memory), nodes.to_memory)
        return torch.add(x, self.ffn(self.n3(x)))

    def _bias(self, bucket: Bucket, nodes: Nodes) -> Tensor:
        a, c = bucket.queries[:, :, None], bucket.keys[:, None, :]
        is_option = (nodes.kind == OPTION_KIND).long()
        same = (nodes.question[a] == nodes.question[c]).long()
        relation = torch.tensor(_RELATIONS, device=a.device)[is_option[a], is_option[c], same]
        return self.rel_bias[relation.masked_fill(a == c, 0)].permute(0, 3, 1, 2)
