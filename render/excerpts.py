"""A state's sentences where they stand in the user's own text, and the state with only some of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from schema_head.protocol import Text
from schema_head.render.passages import Path
from schema_head.render.prose import is_turn
from schema_head.render.sentences import sentences

MOST_CHARACTERS = 400  # A longer sentence is halved.
HEADING_CHARACTERS = 30  # A shorter line that is no sentence joins the next.

_SPACE = re.compile(r"\s+")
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
        spans = [part for span in _with_headings(text) for part in _halved(text, span)]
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


def _halved(text: str, span: range) -> Iterator[range]:
    if len(span) <= MOST_CHARACTERS:
        yield span
        return
    middle = span[len(span) // 2]
    stop, start = space.span() if (space := _SPACE.search(text, middle, span.stop - 1)) else (middle, middle)
    yield from _halved(text, range(span.start, stop))
    yield from _halved(text, range(start, span.stop))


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
