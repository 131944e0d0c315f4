"""A set of tags, which the wire format asks as one noul for each."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Tags:
    column: str
    separator: str
    names: tuple[str, ...]  # Each is the id of a noul.

    def joined(self, answers: Mapping[str, object]) -> str:
        """The tags whose answer is True, as a table's cell holds them."""
        return self.separator.join(name for name in self.names if answers.get(name) is True)
