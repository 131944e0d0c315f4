"""How requests are batched and answered, and the model flags that the commands share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

from schema_head.model.settings import ModelSettings

KEY_VARIABLE = "SCHEMA_HEAD_API_KEY"

ConfidenceMethod = Literal["entropy", "hosted"]


@dataclass(frozen=True)
class Settings(ModelSettings):
    confidence: ConfidenceMethod = "entropy"
    any_model_name: bool = False
    max_batch_requests: int = 8
    max_batch_tokens: int | None = None


def at_least(lowest: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """An argparse type for a finite number with a lower bound."""

    def number(text: str) -> float:
        if not lowest <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a finite number of at least {lowest}")
        return value

    return number


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("models").add_argument
    add(
        "--model",
        action="append",
        metavar="NAME|DIR",
        help="base (default), large, a model folder or checkpoint, or its name on huggingface.co; repeats",
    )
    add(
        "--served-model-name",
        action="append",
        metavar="NAME",
        help="the name to answer to; repeats, in the order of --model",
    )
    add("--snapshot", metavar="DIR", help="the backbone: of --head, or in place of the one that --model names")
    add("--head", metavar="DIR", help="a schema-v1 head (default: the snapshot's head/)")
    add("--adapter", metavar="DIR", help="a LoRA adapter for a schema-v1 checkpoint, merged at load")
    add("--tokenizer", metavar="DIR", help="the tokenizer's folder (default: the snapshot)")
    add(
        "--tiny",
        metavar="JSON",
        help="for tests: a transformers configuration, or its file, to fill with random weights",
    )
    add("--temperature-file", metavar="FILE", help="temperatures by question type, in place of the model's own")
    add("--isolate-questions", action="store_true", help="give each question its own schema-v1 prompt")
    add = parser.add_argument_group("computing").add_argument
    add("--device", help="auto (default), cpu, cuda, cuda:N or mps")
    add(
        "--dtype",
        choices=["auto", "float32", "bfloat16", "float16"],
        help="of the backbone (auto: bfloat16 on CUDA, else float32)",
    )
    add(
        "--memory-cap-bytes",
        type=at_least(0, float),
        metavar="N",
        help="the accelerator memory to use at most (default 0: no cap)",
    )
    add(
        "--max-batch-tokens",
        type=at_least(1),
        metavar="N",
        help="tokens in a batch, padding included (default 2048 on a CPU, else 32768)",
    )
    add("--max-batch-requests", type=at_least(1), metavar="N", help="requests in a batch (default 8)")
    add(
        "--cache-tokens",
        type=at_least(0),
        metavar="N",
        help="tokens of recent states to keep for later requests (default 0)",
    )


def settings_from(args: argparse.Namespace) -> Settings:
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    return Settings(**{name: value for name, value in given.items() if value is not None})
