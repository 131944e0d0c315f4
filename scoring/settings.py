"""How requests are batched and answered, and the model flags that the commands share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

from schema_head.model.settings import ENGINE_KEY_VARIABLE, ESCALATION_KEY_VARIABLE, ModelSettings

DEFAULT_PORT = 30171
DTYPES = ("auto", "float32", "bfloat16", "float16", "int8")

ConfidenceMethod = Literal["entropy", "hosted"]


@dataclass(frozen=True)
class Settings(ModelSettings):
    confidence: ConfidenceMethod = "entropy"
    any_model_name: bool = False
    max_batch_requests: int = 8
    max_batch_tokens: int | None = None
    escalate_below: float | None = None


def number(lowest: float, highest: float = math.inf, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    """An argparse type for a finite number within bounds."""
    wanted = f"a finite number of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"

    def number(text: str) -> float:
        if not (lowest <= (value := kind(text)) <= highest and value < math.inf):
            raise argparse.ArgumentTypeError(f"{text} is not {wanted}")
        return value

    return number


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("models").add_argument
    for flag, metavar, text in (
        (
            "--model",
            "NAME|DIR|URL",
            "large (default), base, multi, xl, a folder, NAME[@REVISION] on huggingface.co, or another server's "
            f"URL[#MODEL] with any key in ${ENGINE_KEY_VARIABLE}",
        ),
        ("--served-model-name", "NAME", "the name to answer to, in the order of --model"),
    ):
        add(flag, action="append", metavar=metavar, help=f"{text}; repeats")
    for flag, metavar, text in (
        ("--snapshot", "DIR", "the backbone: of --head, or in place of the one that --model names"),
        ("--head", "DIR", "a schema-v1 head (default: the snapshot's head/)"),
        ("--adapter", "DIR", "a LoRA adapter for a schema-v1 checkpoint, merged at load"),
        ("--tokenizer", "DIR", "the tokenizer's folder (default: the snapshot)"),
        ("--tiny", "JSON", "for tests: a transformers configuration, or its file, to fill with random weights"),
        ("--temperature-file", "FILE", "temperatures by question type, in place of the model's own"),
    ):
        add(flag, metavar=metavar, help=text)
    add("--isolate-questions", action="store_true", help="give each question its own schema-v1 prompt")
    add = parser.add_argument_group("a second model, for the questions of which the first is unsure").add_argument
    add("--escalate-to", metavar="MODEL|URL", help=f"as --model; a server's key is in ${ESCALATION_KEY_VARIABLE}")
    add("--escalate-below", type=number(0, 1, float), metavar="P", help="ask it when the top probability is under P")
    add = parser.add_argument_group("computing").add_argument
    add("--device", help="auto (default), cpu, cuda, cuda:N or mps")
    add(
        "--dtype",
        choices=DTYPES,
        help="of the backbone (auto: bfloat16 on CUDA; on an x86 CPU, int8 for base and large; else float32)",
    )
    for flag, kind, text in (
        ("--memory-cap-bytes", number(0, kind=float), "the accelerator memory to use at most (default 0: no cap)"),
        ("--max-batch-tokens", number(1), "tokens in a batch, padding included (default 2048 on a CPU, else 32768)"),
        ("--max-batch-requests", number(1), "requests in a batch, or that serve-head has at an engine (default 8)"),
    ):
        add(flag, type=kind, metavar="N", help=text)


def settings_from(args: argparse.Namespace) -> Settings:
    given = {field.name: getattr(args, field.name, None) for field in fields(Settings)}
    return Settings(**{name: value for name, value in given.items() if value is not None})
