"""How a server treats its callers, as values and as flags."""

import argparse
import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path

from schema_head.model.settings import KEY_VARIABLE
from schema_head.protocol import Limits
from schema_head.scoring.settings import number

CPU_WORK, ACCELERATOR_WORK = 2**17, 2**19  # About two minutes of `base` on two cores; a full context in 16 rotations.
NEEDS_KEY = f"Set ${KEY_VARIABLE} or --api-key, or pass --no-api-key if something else keeps strangers out."


@dataclass(frozen=True)
class Policy:
    api_key: str | None = field(default=None, repr=False)
    batch_wait_ms: float = 5.0
    max_queue: int = 128
    request_timeout: float = 120.0
    max_body_bytes: int = 32 * 2**20  # Room for a few photographs in base64.
    limits: Limits = field(default_factory=Limits)
    allowed_origins: tuple[str, ...] = ()
    loopback_only: bool = False  # It has no key, and was not told to go without.
    log_answers: Path | None = None


def _key(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError(f"the API key is blank: check --api-key and ${KEY_VARIABLE}")
    return text.strip()


def _origin(text: str) -> str:
    """Checks an origin, and returns it as a browser writes it: in lower case, without a default port."""
    if not (match := re.fullmatch(r"\*|([a-z][a-z0-9+.-]*://[^/\s*]+)/?", text.lower())):
        raise argparse.ArgumentTypeError(f"{text} is not an origin, such as https://example.com")
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", match[1] or "*")


def _log_file(text: str) -> Path:
    if not text.endswith(".jsonl"):
        raise argparse.ArgumentTypeError(f"{text} must end in .jsonl, or eval-head could not read it")
    return Path(text)


def add_policy_flags(parser: argparse.ArgumentParser) -> None:
    usual, limits = Policy(), Limits()
    group = parser.add_argument_group("serving")
    add = group.add_mutually_exclusive_group().add_argument
    key_help = f"required on /v1/* (default ${KEY_VARIABLE})"
    add("--api-key", type=_key, default=os.environ.get(KEY_VARIABLE), metavar="KEY", help=key_help)
    open_help = "ask for no key, even beyond loopback: anyone who can reach the server may use it"
    add("--no-api-key", dest="api_key", action="store_const", const=False, help=open_help)
    add = group.add_argument
    pages = "a site whose pages may call this server, or *; turns CORS on for it; repeats"
    add("--allow-origin", type=_origin, action="append", default=[], metavar="ORIGIN", help=pages)
    wait = "the longest wait for other requests on their way; a lone one never waits (default %(default)s)"
    add("--batch-wait-ms", type=number(0, kind=float), default=usual.batch_wait_ms, metavar="MS", help=wait)
    late = "seconds before 504; once half as much work is queued, new requests get 429 (default %(default)s)"
    add("--request-timeout", type=number(0.001, kind=float), default=usual.request_timeout, metavar="S", help=late)
    add("--confidence", choices=["entropy", "hosted"], help="the formula of the confidence field (default entropy)")
    add("--any-model-name", action="store_true", help="answer an unknown model name with the first model, not 404")
    add("--log-answers", type=_log_file, metavar="FILE", help="store callers' texts and their answers, as JSON Lines")

    add = parser.add_argument_group("limits").add_argument
    for name, kind, default, what in (
        ("queue", number(1), usual.max_queue, "requests held before 429"),
        ("body-bytes", number(1), usual.max_body_bytes, "in a body, after decompression too"),
        ("characters", number(1), limits.characters, "in a request's state and questions"),
        ("nesting", number(0, limits.nesting), limits.nesting, "levels of JSON in a text"),
        ("questions", number(0, limits.questions), limits.questions, "in a request"),
        ("nodes", number(2), limits.nodes, "questions plus options in a request"),
        ("images", number(0, limits.images), limits.images, "in a request"),
    ):
        add(f"--max-{name}", type=kind, default=default, metavar="N", help=f"{what} (default {default})")
    work = f"tokens over all questions and rotations (default {CPU_WORK} on a CPU, else {ACCELERATOR_WORK})"
    add("--max-work", type=number(1), metavar="N", help=work)


def policy_from(args: argparse.Namespace) -> Policy:
    limits = Limits(**{part.name: getattr(args, f"max_{part.name}") for part in fields(Limits)})
    sizes = args.batch_wait_ms, args.max_queue, args.request_timeout, args.max_body_bytes
    return Policy(
        args.api_key or None, *sizes, limits, tuple(args.allow_origin), args.api_key is None, args.log_answers
    )
