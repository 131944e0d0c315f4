"""Bad rows, grouped by their cause."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

MESSAGES, PLACES = 10, 5  # Kept for each cause, and for each of its messages. predictions.jsonl has them all.

_SUGGESTION = re.compile(r" Is it .*\?$")
_DETAILS = re.compile(r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d+""")


@dataclass
class Cause:
    rows: int = 0
    messages: Counter[str] = field(default_factory=Counter)  # The rows that have each of the first few.
    # By message, the first few rows' ids and places.
    places: dict[str, list[tuple[str, str]]] = field(default_factory=dict)


class Causes(dict[str, Cause]):
    """The causes, by their message without its quotations and numbers."""

    def add(self, line: dict[str, Any]) -> None:
        text = line["error"]["message"]
        cause = self.setdefault(_DETAILS.sub("…", _SUGGESTION.sub("", text)), Cause())
        cause.rows += 1
        if text in cause.messages or len(cause.messages) < MESSAGES:
            cause.messages[text] += 1
            if cause.messages[text] <= PLACES:
                cause.places.setdefault(text, []).append((line["id"], line["place"]))

    def commonest(self) -> list[Cause]:
        return sorted(self.values(), key=lambda cause: -cause.rows)
