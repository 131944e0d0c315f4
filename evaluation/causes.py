"""Bad rows, grouped by their cause."""

import re
from dataclasses import dataclass, field
from typing import Any

MESSAGES, PLACES = 10, 5  # Kept for each cause, and for each of its messages. predictions.jsonl has them all.

_SUGGESTION = re.compile(r" Is it .*\?$")
_DETAILS = re.compile(r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+""")


@dataclass
class Message:
    rows: int = 0
    places: list[str] = field(default_factory=list)


@dataclass
class Cause:
    rows: int = 0
    messages: dict[str, Message] = field(default_factory=dict)

    @property
    def unlisted(self) -> int:
        return self.rows - sum(message.rows for message in self.messages.values())


class Causes(dict[str, Cause]):
    """The causes, by their message without its quotations and numbers."""

    def add(self, line: dict[str, Any]) -> None:
        text = line["error"]["message"]
        cause = self.setdefault(_DETAILS.sub("…", _SUGGESTION.sub("", text)), Cause())
        cause.rows += 1
        if text in cause.messages or len(cause.messages) < MESSAGES:
            message = cause.messages.setdefault(text, Message())
            message.rows += 1
            if len(message.places) < PLACES:
                message.places.append(line["place"])

    def commonest(self) -> list[tuple[str, Cause]]:
        return sorted(self.items(), key=lambda pair: -pair[1].rows)
