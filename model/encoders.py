"""Fits a layout to a backbone and its tokenizer, or says why the backbone cannot do it."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoTokenizer

from schema_head.model.backbones.base import Backbone
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.legacy.branched import branched_encoder
from schema_head.model.legacy.prose import first_prose
from schema_head.model.runtime import quietly
from schema_head.protocol import SetupError, reading
from schema_head.render.blocks import Encoder, Sharing
from schema_head.render.fixed import FixedEncoder
from schema_head.render.joint import JointEncoder
from schema_head.render.known import Known
from schema_head.render.paired import PairedEncoder
from schema_head.render.placing import Placer
from schema_head.render.prose import prose
from schema_head.render.template import StoredTemplate
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer

TOKENIZER_FILE = "tokenizer.json"
JOINT_CONTEXT = 32768  # The published checkpoints' limit.

_Read = TypeVar("_Read", bound=Tokenizer)

_CONTENT = "SCHEMA-HEAD-CONTENT"
# Ministral's template may add a default system message, which the published heads never saw.
_MISTRAL_SYSTEM = re.compile(r"\[SYSTEM_PROMPT\].*?\[/SYSTEM_PROMPT\]", re.DOTALL)
# Some templates print today's date. A prompt must not change overnight, and a template can be handed no function.
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(?P<form>.*?)\1\s*\)""")
_FIXED_DAY = date(2025, 1, 1)


def read_texts(template: StoredTemplate, backbone: Backbone, files: Path) -> Texts:
    tokenizer = load_tokenizer(files, backbone, chat=template.chat)
    return Texts(template, tokenizer, first_prose if template.version == 1 else prose)


def paired_encoder(template: StoredTemplate, backbone: Backbone, files: Path) -> PairedEncoder:
    splits = (template.max_paired_tokens or math.inf) < template.max_state_tokens
    if (template.options_apart or template.shared_layers or splits) and backbone.sharing is not Sharing.WINDOWS:
        keys, kind = "options_apart, shared_layers and max_paired_tokens", backbone.config.model_type
        raise SetupError(f"{keys} need a T5 encoder, and this backbone is a {kind}.")
    if template.shared_layers >= backbone.layers:
        raise SetupError(f"shared_layers must be under {backbone.layers}, the count of this backbone's layers.")
    placer = Placer(template, read_texts(template, backbone, files), partial(unit_vectors, backbone))
    encoder = branched_encoder(template, backbone.sharing) or PairedEncoder
    watches = encoder is PairedEncoder and isinstance(backbone, T5Backbone)
    return encoder(
        placer, causal=backbone.chat, max_positions=backbone.max_positions, layers=backbone.layers, watches=watches
    )


def fixed_encoder(
    template: StoredTemplate, backbone: Backbone, files: Path, known: Mapping[str, Known]
) -> FixedEncoder:
    return FixedEncoder(template, read_texts(template, backbone, files), known, backbone.max_positions)


def unit_vectors(backbone: Backbone, tokens: list[int]) -> NDArray[np.float32]:
    """The tokens' word vectors, at unit length.

    It uses numpy where it can: requests are encoded on other threads, and torch would start workers for each.
    """
    table = backbone.text_model.get_input_embeddings().get_parameter("weight").detach()
    shared = table.is_cpu and table.dtype == torch.float32
    rows: NDArray[np.float32] = table.numpy()[tokens] if shared else table[tokens].float().cpu().numpy()
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return rows


def joint_encoder(backbone: Backbone, files: Path, max_nodes: int, *, preview: bool, isolate: bool) -> Encoder:
    return JointEncoder(
        load_tokenizer(files, backbone),
        context_length=min(JOINT_CONTEXT, backbone.max_positions),
        max_nodes=max_nodes,
        preview=preview,
        share=backbone.sharing is Sharing.PREFIX,
        isolate=isolate,
        vision=backbone.vision,
    )


def load_tokenizer(files: Path, backbone: Backbone, system: str | None = None, *, chat: bool = True) -> Tokenizer:
    """Reads a backbone's tokenizer. A causal backbone's gets its chat template, unless `chat` is false."""
    if not (files / TOKENIZER_FILE).is_file():  # transformers' own error would not name it.
        raise SetupError(f"{files / TOKENIZER_FILE} does not exist.")
    wrapper = chat_wrapper(files, system) if chat and backbone.chat else None
    if chat and backbone.vision and not wrapper:
        raise SetupError(f"{files / 'chat_template.jinja'} does not exist.")
    return read_tokenizer(files, backbone.config.vocab_size, wrapper)


def read_tokenizer(files: Path, rows: int, wrapper: tuple[str, str] | None) -> Tokenizer:
    """Reads a tokenizer, and refuses one that could give a token past the backbone's `rows` word vectors."""
    with reading(path := files / TOKENIZER_FILE):
        tokenizer = Tokenizer(definition := path.read_text(encoding="utf-8"), wrapper)
    _check_size(path, tokenizer, definition, rows)
    return tokenizer


def rebuilt_tokenizer(files: Path, rows: int, read: Callable[[str], _Read]) -> _Read:
    """Reads a tokenizer as transformers builds it, whose class may overrule the rules in tokenizer.json.

    A format whose makers trained and serve through transformers needs those very tokens.
    """
    with reading(path := files / TOKENIZER_FILE), quietly():
        definition = AutoTokenizer.from_pretrained(files, trust_remote_code=False).backend_tokenizer.to_str()
        tokenizer = read(definition)
    _check_size(path, tokenizer, definition, rows)
    return tokenizer


def _check_size(path: Path, tokenizer: Tokenizer, definition: str, rows: int) -> None:
    if tokenizer.size > rows:
        # No text becomes a control token, so one may lie past the end, as Gemma 3's for images does.
        spare = [token["content"] for token in json.loads(definition)["added_tokens"] if token["id"] >= rows]
        frame = tokenizer.frame
        given = frame.opening + frame.between + frame.closing + tokenizer.encode(" ".join(spare)).ids
        if tokenizer.size - len(spare) > rows or any(token >= rows for token in given):
            raise SetupError(f"{path} has {tokenizer.size} tokens, but the backbone's vocabulary has only {rows}.")


def chat_wrapper(files: Path, system: str | None = None) -> tuple[str, str] | None:
    """The text before and after one user turn, up to where the answer would begin."""
    turns = [{"role": "system", "content": system}] if system else []
    with reading(files):
        tokenizer = AutoTokenizer.from_pretrained(files, trust_remote_code=False)
        if not tokenizer.chat_template:
            return None
        text = tokenizer.apply_chat_template(
            [*turns, {"role": "user", "content": _CONTENT}],
            chat_template=_TODAY.sub(_fixed_day, tokenizer.get_chat_template()),
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
    before, found, after = (str(text) if system else _MISTRAL_SYSTEM.sub("", str(text))).partition(_CONTENT)
    if not found:
        raise SetupError(f"The chat template in {files} leaves out the user's message.")
    return before, after


def _fixed_day(call: re.Match[str]) -> str:
    return json.dumps(_FIXED_DAY.strftime(call["form"]), ensure_ascii=False)
