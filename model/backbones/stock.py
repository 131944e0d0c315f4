"""Any transformers model, through its own forward pass over padded rows."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from schema_head.model.backbones.base import MAX_POSITIONS, Backbone
from schema_head.model.backbones.pixtral import PixtralReader
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Pause, no_pause
from schema_head.render.blocks import Block

Row = Sequence[Block]  # Blocks read as one text.

SPARE_TOKENS = 96  # Padding that costs about as much as another pass.


class StockBackbone(Backbone):
    def __init__(self, module: PreTrainedModel, *, chat: bool, reader: PixtralReader | None = None) -> None:
        super().__init__(module)
        self.chat = chat
        self.vision = reader.vision if reader else None
        self.max_positions = self._usable_positions()
        self._reader = reader
        self._depth = 0  # The passes that are paused. A pass's hooks act only at its own depth.
        self._pad_id: int = getattr(self.config, "pad_token_id", None) or 0
        takes_cache = "use_cache" in inspect.signature(self.text_model.forward).parameters
        self._defaults = {"use_cache": False} if takes_cache else {}

    def _usable_positions(self) -> int:
        limit = getattr(self.config, "max_position_embeddings", None) or 0
        table = getattr(getattr(self.text_model, "embeddings", None), "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:
            limit -= padding + 1  # RoBERTa and its kin count positions from after the padding index.
        return limit if limit > 0 else MAX_POSITIONS

    @property
    def rescales_positions(self) -> bool:
        """Whether its rotary encoding is one that depends on the longest row of the batch."""
        return any(kind in str(getattr(self.config, "rope_parameters", "")) for kind in ("dynamic", "longrope"))

    @cached_property
    def pads(self) -> bool:
        """Whether rows may share a batch. Some architectures, convolutional ones for instance, read masked tokens."""
        mask = torch.tensor([[1, 1, 1, 1, 0, 0, 0, 0]], device=self.device)
        with torch.no_grad():
            first, second = (
                self.run(["final"], input_ids=torch.where(mask == 1, 5, filler), attention_mask=mask)[0, :4]
                for filler in (6, 7)
            )
        return torch.equal(first, second) and not self.rescales_positions

    def cost(self, blocks: Sequence[Block]) -> int:
        return sum(len(batch) * len(batch[0].ids) for batch in like_lengths(blocks))

    def prefill(self, blocks: Sequence[Block], taps: Sequence[Tap], pause: Pause = no_pause) -> Tensor:
        found: dict[Block, Tensor] = {}
        with self.pausing(pause):
            for batch in like_lengths(blocks):
                found.update(zip(batch, self.read_rows([[block] for block in batch], taps), strict=True))
        return torch.cat([found[block] for block in blocks])

    @contextmanager
    def pausing(self, pause: Pause) -> Iterator[None]:
        """Calls `pause` before each layer of the forward passes that are made inside."""
        depth = self._depth

        def step_aside(*_: object) -> None:
            if self._depth == depth:
                self._depth += 1
                try:
                    pause()
                finally:
                    self._depth = depth

        with ExitStack() as hooks:
            for layer in self.stack if pause is not no_pause else ():
                hooks.enter_context(layer.register_forward_pre_hook(step_aside))
            yield

    def read_rows(self, rows: Sequence[Row], taps: Sequence[Tap]) -> list[Tensor]:
        """Each row's features, from one padded batch if the architecture allows it."""
        features = []
        for batch in [rows] if self.pads else [[row] for row in rows]:
            inputs = self.inputs(batch)
            lengths = inputs["attention_mask"].sum(1).tolist()
            features += [padded[:length] for padded, length in zip(self.run(taps, **inputs), lengths, strict=True)]
        return features

    def inputs(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        """The rows, padded on the right, as arguments of the text model."""
        tokens = [torch.tensor([t for block in row for t in block.ids], dtype=torch.long) for row in rows]
        ids = pad_sequence(tokens, batch_first=True, padding_value=self._pad_id).to(self.device)
        mask = pad_sequence([torch.ones_like(row) for row in tokens], batch_first=True).to(self.device)
        pictures = [picture for row in rows for block in row for picture in block.pictures]
        if self._reader and pictures:
            return {"inputs_embeds": self._reader.embed(ids, pictures), "attention_mask": mask}
        return {"input_ids": ids, "attention_mask": mask}

    def run(self, taps: Sequence[Tap], **inputs: Any) -> Tensor:
        """One forward pass, as [rows, tokens, taps, hidden]. Hooks keep the tapped layers, before any final norm."""
        tapped: dict[Tap, Tensor] = {}
        depth = self._depth

        def keep(tap: int, _layer: nn.Module, _arguments: object, output: Any) -> None:
            if self._depth == depth:
                tapped[tap] = (output if isinstance(output, Tensor) else output[0]).clone()

        hooks = [self.stack[tap].register_forward_hook(partial(keep, tap)) for tap in taps if tap != "final"]
        try:
            tapped["final"] = self.text_model(**self._defaults | inputs).last_hidden_state
        finally:
            for hook in hooks:
                hook.remove()
        return torch.stack([tapped[tap] for tap in taps], dim=2)


def like_lengths(blocks: Sequence[Block]) -> list[list[Block]]:
    """Groups blocks into batches, the longest first, with little padding: at most a quarter of a large one."""
    batches: list[list[Block]] = []
    padding = tokens = 0
    for block in sorted(blocks, key=lambda block: -len(block.ids)):
        gap = len(batches[-1][0].ids) - len(block.ids) if batches else 0
        if not batches or padding + gap > max(SPARE_TOKENS, tokens / 4):
            batches.append([])
            padding = tokens = gap = 0
        batches[-1].append(block)
        padding, tokens = padding + gap, tokens + len(block.ids)
    return batches
