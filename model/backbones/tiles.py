"""T5 attention over one unpadded sequence of blocks, in tiles that hold only the keys which their queries can see."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block, token_count

# A block without parents is one tile up to this length. The bias of such a block's tiles is a view of one strip.
WHOLE_TOKENS = 640
TILE_QUERIES = 256
# In query-key pairs. A tile's bias takes 48 bytes a pair at 12 heads.
TILE_PAIRS = 2**20
KEPT_BIAS_PAIRS = 2**20  # Kept from layer to layer. The rest is built again in each.
# Blocks share a tile if the masked pairs cost less than another call, and than reading their common keys again.
CPU_CALL_PAIRS = 2048
REREAD_QUERIES = 16
# With fewer queries, torch's CPU kernel works in strips too thin for its products.
FLASH_QUERIES = 192


@dataclass(frozen=True, eq=False)
class _Tile:
    queries: tuple[tuple[Block, range], ...]  # Consecutive runs of the sequence, each within one block.
    keys: tuple[Block, ...]

    @property
    def height(self) -> int:
        return sum(len(run) for _, run in self.queries)

    @property
    def is_alone(self) -> bool:
        """Whether it is one run of a block that sees only itself."""
        return len(self.queries) == len(self.keys) == 1


class TiledAttention:
    def __init__(self, blocks: Sequence[Block], by_distance: Tensor, pause: Pause = no_pause) -> None:
        """Plans the tiles. `by_distance` is [heads, 2 * reach + 1]: the bias up to where it stops changing."""
        self._reach, self._pause = by_distance.shape[1] // 2, pause
        if by_distance.is_cpu:  # There, each new shape of a bfloat16 product compiles a kernel, and tiles vary.
            by_distance = by_distance.float()
        self._table = functional.pad(by_distance, (0, 1), value=-torch.inf)  # The last column masks.
        self._tiles = list(_cut(blocks, on_cpu=by_distance.is_cpu))
        self._heights = [tile.height for tile in self._tiles]
        alone = [tile for tile in self._tiles if tile.is_alone]
        height = max((tile.height for tile in alone), default=1)
        self._lead = max((tile.queries[0][1].start for tile in alone), default=0)
        width = self._lead + max((token_count(tile.keys) for tile in alone), default=1)
        line = self.bias_at(torch.arange(1 - height, width) - self._lead)
        self._strip = line.unfold(1, width, 1).flip(1).contiguous()
        self._kept, pairs = {}, 0
        for tile in self._tiles:
            if not tile.is_alone and (pairs := pairs + tile.height * token_count(tile.keys)) <= KEPT_BIAS_PAIRS:
                self._kept[tile] = self._built_bias(tile)

    def __call__(self, queries: Tensor, keys: Mapping[Block, Tensor], values: Mapping[Block, Tensor]) -> Tensor:
        """Attends, over inputs of [tokens, heads, width]. Without gradients on a CPU, it overwrites the queries."""
        mixed = []
        lean = queries.is_cpu and not torch.is_grad_enabled()
        with torch.autocast("cpu", enabled=False):
            for tile, own in zip(self._tiles, queries.split(self._heights), strict=True):
                if tile.height * token_count(tile.keys) > TILE_PAIRS // 2:
                    self._pause()
                k, v = (_by_head(join([part[block] for block in tile.keys]), self._table) for part in (keys, values))
                attend = _by_products if lean and tile.height < FLASH_QUERIES else _fused
                output = attend(_by_head(own, self._table), k, v, self._bias(tile))
                if lean:
                    own.copy_(output[0].transpose(0, 1))
                else:
                    mixed.append(output[0].transpose(0, 1).to(queries.dtype))
        return (queries if lean else join(mixed)).flatten(1)

    def bias_at(self, distance: Tensor) -> Tensor:
        return self._table[:, self._columns(distance).to(self._table.device)]

    def _columns(self, distance: Tensor) -> Tensor:
        return distance.clamp(-self._reach, self._reach) + self._reach

    def _bias(self, tile: _Tile) -> Tensor:
        if tile.is_alone:
            first = self._lead - tile.queries[0][1].start
            return self._strip[:, : tile.height, first : first + token_count(tile.keys)]
        return self._kept[tile] if tile in self._kept else self._built_bias(tile)

    def _built_bias(self, tile: _Tile) -> Tensor:
        keys = tile.keys
        key_at = torch.tensor([position for key in keys for position in range(key.start, key.stop)])
        query_at = torch.tensor([block.start + offset for block, run in tile.queries for offset in run])
        hidden = torch.tensor([[key is not b and key not in b.parents for key in keys] for b, _ in tile.queries])
        hidden = hidden.repeat_interleave(torch.tensor([len(key.ids) for key in keys]), dim=1)
        hidden = hidden.repeat_interleave(torch.tensor([len(run) for _, run in tile.queries]), dim=0)
        table = self._table
        columns = self._columns(key_at - query_at[:, None]).masked_fill(hidden, table.shape[1] - 1).to(table.device)
        return table.gather(1, columns.view(1, -1).expand(len(table), -1)).view(-1, *columns.shape)


def join(parts: Sequence[Tensor]) -> Tensor:
    """Concatenates tensors, without the copy that `torch.cat` makes even of a single one."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _by_head(tokens: Tensor, like: Tensor) -> Tensor:
    return tokens.to(like.dtype).transpose(0, 1)[None]


def _fused(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, bias[None], scale=1.0)  # T5 does not scale its scores.


def _by_products(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    return torch.bmm(torch.baddbmm(bias, q[0], k[0].mT).softmax(2), v[0])[None]


def _cut(blocks: Sequence[Block], *, on_cpu: bool) -> Iterator[_Tile]:
    """Cuts the blocks into tiles. On a CPU, only the blocks of one question share one.

    Its sums then run in one order whatever stands beside it, and bfloat16 and int8 round them alike.
    """
    call_pairs = CPU_CALL_PAIRS if on_cpu else TILE_PAIRS
    runs: list[tuple[Block, range]] = []
    keys: dict[Block, None] = {}
    height = width = 0
    for block in blocks:
        seen = (*block.parents, block)
        own, length = token_count(seen), len(block.ids)
        most = min(TILE_QUERIES, max(1 if block.parents else FLASH_QUERIES, TILE_PAIRS // own))
        step = length if not block.parents and length <= WHOLE_TOKENS else most
        for start in range(0, length, step):
            run, added = range(start, min(start + step, length)), token_count([key for key in seen if key not in keys])
            masked = height * added + len(run) * (width + added - own)
            wasteful = masked > call_pairs + REREAD_QUERIES * (own - added)
            apart = added == own or (block.stem is not None and not start)
            if runs and (height + len(run) > most or wasteful or (on_cpu and apart)):
                yield _Tile(tuple(runs), tuple(keys))
                runs, keys, height, width, added = [], {}, 0, 0, own
            runs.append((block, run))
            keys |= dict.fromkeys(seen)
            height, width = height + len(run), width + added
    yield _Tile(tuple(runs), tuple(keys))
