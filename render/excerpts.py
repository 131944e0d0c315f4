"""A state's sentences where they stand in the user's own text, and the state with only some of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from schema_head.protocol import Text
from schema_head.render.passages import Path
from schema_head.render.prose import is_turn
from schema_head.render.sentences import halved, sentences

MOST_CHARACTERS = 400  # A longer sentence is halved.
HEADING_CHARACTERS = 30  # A shorter line that is no sentence joins the next.

_ENDS = (".", "!", "?", "\u3002")
_TURN_LABELS = ("role", "name")


@dataclass(frozen=True, eq=False)
class Excerpt:
    path: Path  # To its string in the state.
    start: int
    end: int
    text: str
    gap: str  # What stands between it and the next of that string.


def excerpts(state: Text) -> list[Excerpt]:
    found = []
    for path, text in _strings(state, ()):
        spans = list(_parts(text))
        for span, after in zip(spans, [*(one.start for one in spans[1:]), len(text)], strict=False):
            found.append(Excerpt(path, span.start, span.stop, text[span.start : span.stop], text[span.stop : after]))
    return found


def _strings(value: Text, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings(item, (*path, index))
    elif isinstance(value, dict):
        labels = _TURN_LABELS if is_turn(value) else ("type",) if "text" in value else ()
        for key in sorted(value.keys() - labels):
            yield from _strings(value[key], (*path, key))


def _with_headings(text: str) -> Iterator[range]:
    heading = None
    for span in sentences(text):
        span = range((heading or span).start, span.stop)
        if not (heading := span if len(span) < HEADING_CHARACTERS and not text.endswith(_ENDS, 0, span.stop) else None):
            yield span
    yield from [heading] if heading else []


def _parts(text: str) -> Iterator[range]:
    """The text's sentences, or the halves of long ones, without the space around them."""
    for sentence in _with_headings(text):
        for span in halved(text, sentence, lambda part: len(part) <= MOST_CHARACTERS):
            if own := text[span.start : span.stop].strip():
                yield range(at := text.index(own, span.start), at + len(own))


class Cutter:
    """Makes the state with some of its excerpts. Values without any, such as numbers and speakers, stay."""

    def __init__(self, state: Text, everything: Iterable[Excerpt]) -> None:
        self._state, self._with_text = state, _prefixes(everything)

    def only(self, kept: Collection[Excerpt]) -> Text:
        by_path, wanted = defaultdict(list), _prefixes(kept)
        for one in sorted(kept, key=lambda one: one.start):
            by_path[one.path].append(one.text + (one.gap or " "))

        def cut(value: Text, path: Path) -> Text:
            def stays(step: str | int) -> bool:
                return (*path, step) in wanted or (*path, step) not in self._with_text

            if isinstance(value, dict):
                return {key: cut(item, (*path, key)) for key, item in value.items() if stays(key)}
            if isinstance(value, list):
                return [cut(item, (*path, index)) for index, item in enumerate(value) if stays(index)]
            return "".join(by_path[path]).rstrip() if path in self._with_text else value

        return cut(self._state, ())


def _prefixes(given: Iterable[Excerpt]) -> set[Path]:
    return {path[:depth] for path in {one.path for one in given} for depth in range(len(path) + 1)}


def size(given: Iterable[Excerpt]) -> int:
    return sum(len(one.text) + 1 for one in given)
