"""Parts of an answer that keep their offsets in it, so that a claim can point at the user's own text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    """The answer, or a text inside it such as a JSON string."""

    text: str
    places: Sequence[int]  # Of each character in the answer, and of the end.

    def place(self, span: range) -> range:
        """Where a span of this text is in the answer."""
        return range(self.places[span.start], self.places[span.stop])

    def part(self, span: range) -> "Source":
        return Source(self.text[span.start : span.stop], self.places[span.start : span.stop + 1])


def blanked(text: str, spans: Iterable[range]) -> str:
    """The text with blanks in place of the spans, so that everything else keeps its offsets."""
    characters = list(text)
    for span in spans:
        characters[span.start : span.stop] = " " * len(span)
    return "".join(characters)
