"""The plain path: the slow, obvious way to compute an answer, which every faster one must agree with.

Each prompt goes through transformers' own layers as full padded rows that share nothing, and is then read alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from schema_head import HeadScorer
from schema_head.model.backbones.base import by_block
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.kinds.entailment import EntailmentPredictor
from schema_head.model.network import Network
from schema_head.model.passes import PASS_TOKENS, Reading, all_prompts, gathered
from schema_head.model.pooling import Tap
from schema_head.model.predictor import Logits, Predictor
from schema_head.model.runtime import now, without_cudnn_attention
from schema_head.render.blocks import Block, Encoded, Prompt


def score_plain(scorer: HeadScorer, body: dict[str, Any]) -> dict[str, Any]:
    plan = scorer.plan(body)
    return scorer.respond(plan, plain_logits(plan.model.predictor, [plan.encoded])).wire()


@torch.inference_mode()
@without_cudnn_attention()
def plain_logits(network: Predictor, batch: Sequence[Encoded]) -> Logits:
    assert isinstance(network, Network)
    prompts, readings = all_prompts(batch), dict[Prompt, Reading]()
    together = max(1, PASS_TOKENS // max(len(prompt.ids) for prompt in prompts))
    with network.shared.lock:
        network.shared.adapters.select(network.adapter)
        began = now(network.backbone.device)
        for start in range(0, len(prompts), together):
            part = prompts[start : start + together]
            for prompt, features in zip(part, _features(network, part), strict=True):
                # In a row of its own, even a block that occurs twice has tokens of its own.
                alone = replace(prompt, blocks=tuple(Block(block.ids) for block in prompt.blocks))
                (readings[prompt],) = network.read([alone], features)
        return gathered(batch, readings, 1000 * (now(network.backbone.device) - began), 0.0)


def _features(network: Network, prompts: Sequence[Prompt]) -> list[Tensor]:
    if isinstance(network, EntailmentPredictor):
        return [
            torch.cat([network.prefill([replace(one, blocks=(block,))]) for block in one.blocks]) for one in prompts
        ]
    if isinstance(network.backbone, StockBackbone):
        return _stock_rows(network.backbone, prompts, network.taps)
    return _t5_rows(network.backbone.module.encoder, prompts, network.taps)


def _stock_rows(backbone: StockBackbone, prompts: Sequence[Prompt], taps: Sequence[Tap]) -> list[Tensor]:
    """A row for each block that has no child, with its parent before it."""
    rows = [
        (prompt, (*block.parents, block))
        for prompt in prompts
        for block in prompt.blocks
        if not any(block in other.parents for other in prompt.blocks)
    ]
    found: dict[Prompt, dict[Block, Tensor]] = {prompt: {} for prompt in prompts}
    for (prompt, row), features in zip(rows, backbone.read_rows([row for _, row in rows], taps), strict=True):
        found[prompt] |= by_block(row, features)
    return [torch.cat([found[prompt][block] for block in prompt.blocks]) for prompt in prompts]


def _t5_rows(encoder: Any, prompts: Sequence[Prompt], taps: Sequence[Tap]) -> list[Tensor]:
    rows = [torch.tensor(prompt.ids, device=encoder.device) for prompt in prompts]
    hidden = encoder.embed_tokens(pad_sequence(rows, batch_first=True))
    stock = encoder.block[0].layer[0].SelfAttention.compute_bias(hidden.shape[1], hidden.shape[1])[0]
    shared = max((block.stem.layers for prompt in prompts for block in prompt.blocks if block.stem), default=0)
    upper = torch.stack([_dense_bias(stock, prompt, lower=False) for prompt in prompts])
    lower = torch.stack([_dense_bias(stock, prompt, lower=True) for prompt in prompts]) if shared else upper
    states: dict[Tap, Tensor] = {}
    for index, layer in enumerate(encoder.block):
        states[index] = hidden = layer(hidden, position_bias=lower if index < shared else upper)[0]
    states["final"] = encoder.final_layer_norm(hidden)
    features = torch.stack([states[tap] for tap in taps], dim=2)
    return [padded[: len(row)] for padded, row in zip(features, rows, strict=True)]


def _dense_bias(stock: Tensor, prompt: Prompt, *, lower: bool) -> Tensor:
    """The stock bias at the row's positions, masked to what each block sees. Padding sees only itself.

    In the `lower` layers, a stem sees nothing after it.
    """
    width, at = stock.shape[1], 0
    positions, owner = torch.zeros(width, dtype=torch.long), -torch.arange(1, width + 1)
    for index, block in enumerate(prompt.blocks):
        positions[at : at + len(block.ids)] = torch.arange(block.start, block.stop)
        owner[at : at + len(block.ids)] = index
        at += len(block.ids)
    visible = owner[:, None] == owner
    for index, block in enumerate(prompt.blocks):
        if lower and block.stem:
            in_stem = (owner == index) & (positions < len(block.stem.ids))
            visible[in_stem] &= in_stem
        for parent in block.parents:
            visible |= (owner == index)[:, None] & (owner == prompt.blocks.index(parent))
    return stock[:, positions[:, None], positions].masked_fill(~visible.to(stock.device), -torch.inf)
