"""A tokenizer for a format that puts marker tokens between users' texts."""

import json
from collections.abc import Sequence

from schema_head.render.blocks import Ids
from schema_head.render.tokens import Tokenizer


class Marker(str):
    """A control token that a format places. The same characters in a plain string are only text."""


class MarkedTokenizer(Tokenizer):
    """Its `encode` lets the markers through, wherever they stand. `marked` lets through only those that are meant."""

    def __init__(self, definition: str, markers: Sequence[Marker]) -> None:
        content = json.loads(definition)
        added = {token["content"]: token for token in content["added_tokens"]}
        for marker in markers:
            if marker not in added:
                raise ValueError(f"it has no token {marker}, which this format needs.")
            added[marker]["special"] = False  # Or the backend would not look for it.
        super().__init__(json.dumps(content))
        self.markers: dict[str, int] = {marker: added[marker]["id"] for marker in markers}
        self._control -= set(self.markers.values())
        self._spelled = {
            token: tuple(part for character in marker for part in self.encode(character).ids)
            for marker, token in self.markers.items()
        }

    def marked(self, parts: Sequence[str]) -> Ids:
        """The tokens of texts and markers in a row.

        They are read as one string, since a tokenizer may treat the start of a text differently from what follows a
        marker. If a text spells a marker, each is read alone, and that marker a character at a time.
        """
        ids, meant = self.encode("".join(parts)).ids, [self.markers[one] for one in parts if isinstance(one, Marker)]
        if [token for token in ids if token in self._spelled] == meant:
            return ids
        return tuple(token for part in parts for token in self._alone(part))

    def _alone(self, part: str) -> Ids:
        if isinstance(part, Marker):
            return (self.markers[part],)
        return tuple(piece for token in self.encode(part).ids for piece in self._spelled.get(token, (token,)))
