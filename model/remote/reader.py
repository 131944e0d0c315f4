"""What the two ways of reading a server's model have in common."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from schema_head.model.remote.client import Received
from schema_head.protocol import Array, Request, RequestError

Order = tuple[int, ...]  # The canonical index of the option at each displayed position.

TRIAL_STATE = "Hello."
PROBE = {"probe": {"type": "noul", "instructions": "Is this a greeting?"}}


@dataclass(frozen=True)
class Heard:
    """The answers to one call."""

    received: Received
    logits: Mapping[tuple[str, Order], Array]  # By question id and the order shown. Each is in canonical order.
    tokens: int | None  # As the server counted them.
    warnings: Sequence[str] = ()
    scope_scores: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    characters: int
    send: Callable[[int], Awaitable[Heard]]  # It takes the number of retries.


class Reader(Protocol):
    @property
    def name(self) -> str:
        """The `label_scheme` of its answers."""

    def calls(self, request: Request) -> Iterator[Call]:
        """The calls that answer a request in all its rotations. What the server cannot be asked raises RequestError."""


def identity_of(response: Mapping[str, Any], asked: str) -> dict[str, Any]:
    """What decides the answers of a server's model, as far as its response says. `asked` is the name that was sent."""
    metadata = metadata_of(response)
    identity = {
        "model": response.get("model") or asked,
        "fingerprint": metadata.get("x_fingerprint"),
        "temperatures": metadata.get("temperature_by_type") or {},
    }
    if dtype := metadata.get("x_dtype"):
        identity["dtype"] = dtype
    if isinstance(second := metadata.get("x_escalation"), dict):
        # These two tell what became of one request.
        identity["escalation"] = {key: value for key, value in second.items() if key not in ("remote", "failed")}
    return identity


def metadata_of(response: Mapping[str, Any]) -> dict[str, Any]:
    return given if isinstance(given := response.get("metadata"), dict) else {}


def routed_from(response: Mapping[str, Any]) -> object:
    """The model that could not read the request, if another answered in its place."""
    return metadata_of(response).get("x_routed_from")


def counted(response: Mapping[str, Any], name: str) -> int | None:
    """A count of tokens in the response's `usage`, if it has one."""
    count = usage.get(name) if isinstance(usage := response.get("usage"), dict) else None
    return count if isinstance(count, int) and count > 0 else None


def encodable(value: Any) -> Any:
    """The value with a question mark for each half of a surrogate pair, on which an engine's parser would fail."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def too_many_options(key: str, count: int, cause: str) -> RequestError:
    message = f"questions.{key}.criteria has {count} options, and {cause}"
    return RequestError("bad_option_count", message, ("questions", key, "criteria"), kind="too_many_options")
