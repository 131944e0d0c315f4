"""Splits a long state into passages of about a sentence, each of which knows where it stands in the user's value.

The split comes before prose and spelling rewrite anything, so offsets count the user's own characters.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from schema_head.protocol import Text
from schema_head.protocol.limits import Tally
from schema_head.render.blocks import Ids
from schema_head.render.prose import EMPTY, SAID, closed, is_turn, ordered_keys, prose, speaker, words
from schema_head.render.sentences import halved, trained_sentences

Path = tuple[str | int, ...]
Reader = Callable[[str], Ids]  # Spells a text and gives its tokens.

MOST_TOKENS = 96  # A longer sentence is halved. A JSON value of up to this size stays whole.
NAME_CHARACTERS = 80
MOST_CHARACTERS = 10_000  # Of a value that stays whole. Only padding brings so few tokens near it.

_LINE_LABEL = re.compile(r"\s*(\w[\w ]{0,24}:) ")


@dataclass(frozen=True, eq=False)
class Passage:
    path: Path  # The keys and indices that lead to its value in the state.
    span: range | None  # Its characters, if that value is a string. Otherwise it is the whole value.
    ids: Ids
    heading: Ids  # Its field's name or its speaker, to be read first unless the passage before has the same.
    field: Path  # The part of the state that is short or long as a whole.


def split(state: Text, read: Reader) -> list[Passage]:
    return list(_passages(state, (), "", None, cache(read)))


def _passages(value: Text, path: Path, name: str, field: Path | None, read: Reader) -> Iterator[Passage]:
    turn, own = is_turn(value), path if field is None else field
    if len(name) > NAME_CHARACTERS:  # It is read whole once, and only its start is repeated.
        yield from (Passage(path, None, ids, (), own) for _, ids in _sentences(name, read))
        name = name[:NAME_CHARACTERS]
    heading = read(f"{name}:") if name else ()
    if isinstance(value, str):
        for span, ids in _sentences(closed(value) if path else value, read):
            # In a transcript, a sentence from the middle of a line needs that line's speaker.
            label = _LINE_LABEL.match(value, value.rfind("\n", 0, span.start) + 1, span.start)
            span = range(min(span.start, len(value)), min(span.stop, len(value)))
            yield Passage(path, span, ids, heading + read(label[1]) if label else heading, own)
    elif not isinstance(value, dict | list) or _is_small(value, read):
        yield Passage(path, None, read("null." if value is None else closed(prose(value))), heading, own)
    elif isinstance(value, list):
        # The turns of a conversation are fields. Other lists, such as retrieved chunks, are one field.
        turns = not path and all(is_turn(item) for item in value)
        for index, item in enumerate(value):
            yield from _passages(item, (*path, index), name, None if turns else own, read)
    else:
        for key in ordered_keys(value):
            if turn and (key == "role" or value[key] in EMPTY or (key == "name" and isinstance(value[key], str))):
                continue
            inner = f"{speaker(value) if turn else name} {'' if turn and key in SAID else words(key)}".strip()
            yield from _passages(value[key], (*path, key), inner, own if turn else field, read)


def _is_small(value: Text, read: Reader) -> bool:
    """Whether a JSON value fits in one passage. Counting its words first spares tokenizing a long one."""
    (tally := Tally()).add(value)
    if tally.characters > MOST_CHARACTERS:
        return False
    text = closed(prose(value))
    return len(text.split(maxsplit=2 * MOST_TOKENS)) <= 2 * MOST_TOKENS and len(read(text)) <= MOST_TOKENS


def _sentences(text: str, read: Reader) -> Iterator[tuple[range, Ids]]:
    for sentence in trained_sentences(text):
        for span in halved(text, sentence, lambda part: len(read(part)) <= MOST_TOKENS):
            yield span, read(text[span.start : span.stop])


def short_fields(passages: Sequence[Passage], most_tokens: int) -> list[Passage]:
    """The passages of the smallest fields, such as an answer beside its context.

    They are as many as fit in `most_tokens` and are together still shorter than each of the other fields.
    """
    sizes: dict[Path, int] = {}
    for passage in passages:
        sizes[passage.field] = sizes.get(passage.field, 0) + len(passage.ids) + len(passage.heading)
    order = sorted(sizes, key=sizes.__getitem__)
    totals = zip(accumulate(sizes[field] for field in order), order[1:], strict=False)
    count = max((n for n, (total, after) in enumerate(totals, 1) if total <= min(most_tokens, sizes[after])), default=0)
    return [passage for passage in passages if passage.field in order[:count]]


def beside(long: Iterable[Passage], short: Iterable[Passage]) -> Ids:
    """Joins passages, with an object's short fields last, where the question is near. Turns keep their places."""
    return joined(sorted([*long, *short], key=lambda one: one.path[0] if one.path and type(one.path[0]) is int else 0))


def joined(passages: Sequence[Passage]) -> Ids:
    ids: list[int] = []
    for at, passage in enumerate(passages):
        ids += passage.ids if at and _goes_on(passages[at - 1], passage) else passage.heading + passage.ids
    return tuple(ids)


def _goes_on(before: Passage, after: Passage) -> bool:
    """Whether the second needs no heading after the first."""
    touch = before.span and after.span and (before.path, before.span.stop) == (after.path, after.span.start)
    return bool(touch) or before.heading == after.heading
