"""Finds the text that a model cannot read, and says whether an answer can do without it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from schema_head.protocol import Text
from schema_head.render.prose import is_turn
from schema_head.render.spelling import is_numbered, tidied
from schema_head.render.template import Template
from schema_head.render.tokens import Tokenizer

FEWEST_LETTERS = 12  # Less than this in a line or field is not worth a warning beside readable text.
WIDE_LETTERS = 3  # A Chinese or Japanese character says about as much as this many letters.
# A vocabulary may hold a script's letters and none of its words, as English ones do for Russian.
SPELLED_SHARE, SPELLED_LETTERS, SAMPLE_WORDS = 0.75, 4, 200
MOST_CHARACTERS = 65536  # That are looked at. No model with such gaps takes a longer text.
NAME_LETTERS = 80

_LINE = re.compile(r"\S[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*")  # What `splitlines` gives, less the blank ones.
_NAMING = re.compile(
    r"(name|author|sender|from|to|user|customer|company|brand|address|street|city|country|location|place)s?$", re.I
)
_ENDS_A_SENTENCE = re.compile(r"[?!\u3002\uff01\uff1f\u061f\u0964]")


@dataclass(frozen=True)
class Field:
    """The strings under one key, or of one chat turn."""

    key: str | None
    text: str


@dataclass(frozen=True)
class Gap:
    """What a model cannot read of a value."""

    where: str
    cause: str
    text: str
    grave: bool  # It is what the value says, and no mere name or quotation.

    def __str__(self) -> str:
        return f"cannot read {self.where}, because {self.cause}"


def fields(value: Text) -> list[Field]:
    found: dict[tuple[str | int, ...], list[str]] = defaultdict(list)
    room = MOST_CHARACTERS
    for path, text in _strings(value, ()):
        found[path].append(text[:room])
        if (room := room - len(text) - 1) <= 0:
            break
    return [Field(str(path[-1]) if path else None, "\n".join(texts)) for path, texts in found.items()]


def grave_gap(own: Sequence[Field], lost: Sequence[int], cause: str) -> Gap | None:
    """The gap, if most of the value is lost, or most of a field that holds more than a name."""
    sizes = [size(field.text) for field in own]
    gone = [field for field, part, whole in zip(own, lost, sizes, strict=True) if 2 * part > whole]
    said = [field for field in gone if not _is_name(field)]
    if 2 * sum(lost) > sum(sizes) and (said or len(gone) == len(own)):
        return Gap("most of this text", cause, "\n".join(field.text for field in gone), grave=True)
    for field in said:
        if size(field.text) >= min(FEWEST_LETTERS, max(sizes)):
            return Gap(_place(field), cause, field.text, grave=True)
    return None


def vocabulary_gap(value: Text, template: Template, tokenizer: Tokenizer) -> Gap | None:
    """What a vocabulary cannot read: most of the value, or most of one of its fields or lines."""
    if all(field.text.isascii() for field in fields(value)):
        return None
    own = [Field(field.key, tidied(field.text, template)) for field in fields(value)]
    lost, cause = _lost_words(own, template, tokenizer), "its vocabulary lacks the characters or the words"

    def part(text: str) -> int:
        return sum(size(word) for word in text.split() if word in lost)

    if found := grave_gap(own, [part(field.text) for field in own], cause):
        return found
    for field in own:
        for line in _LINE.findall(field.text):
            if 2 * part(line) > size(line) and part(line) >= FEWEST_LETTERS:
                return Gap(_place(field), cause, line, grave=False)
    return None


def size(text: str) -> int:
    """About how many letters a text is worth."""
    if (joined := "".join(text.split())).isascii():
        return len(joined)
    return sum(count * (WIDE_LETTERS if _is_wide(one) else 1) for one, count in Counter(joined).items())


def _lost_words(own: Sequence[Field], template: Template, tokenizer: Tokenizer) -> set[str]:
    foreign = dict.fromkeys(word for field in own for word in field.text.split() if not word.isascii())
    characters = set("".join(foreign))
    other = set(filter(_is_other_alphabet, characters))
    lacking = {one for one in characters - template.spellings.keys() if one.isalpha() and is_numbered(one, tokenizer)}
    lost = {word for word in foreign if not lacking.isdisjoint(word)}
    mixed = [word for word in foreign if not other.isdisjoint(word)]
    # Indian scripts write vowels as marks, without which a word is no longer one.
    kept = other | {one for one in characters if unicodedata.category(one)[0] == "M" and not tokenizer.lacks(one)}
    sample = ["".join(filter(kept.__contains__, word)) for word in mixed[:SAMPLE_WORDS]]
    if (count := sum(map(len, sample))) >= SPELLED_LETTERS:
        tokens = len(tokenizer.encode(" ".join(sample)).ids)
        lost.update(mixed if tokens >= SPELLED_SHARE * count else ())
    return lost


def _is_name(field: Field) -> bool:
    """Whether a field is short and no sentence, and its key or its capitals say that it names someone or somewhere."""
    if size(field.text) > NAME_LETTERS or _ENDS_A_SENTENCE.search(field.text):
        return False
    words = [word for word in field.text.split() if word[0].isalpha()]
    return bool(_NAMING.search(field.key or "")) or (len(words) > 1 and all(map(str.istitle, words)))


def _place(field: Field) -> str:
    return f"the field {field.key!r}" if field.key else "a part of this text"


def _strings(value: Text, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yields each string with its keys. English keys are not yielded, as they would outweigh a short message."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from [] if key.isascii() else [(path, key)]
            yield from _strings(value[key], (*path, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _strings(item, (*path, at) if is_turn(item) else path)


def _is_wide(character: str) -> bool:
    return character.isalpha() and unicodedata.east_asian_width(character) == "W"


def _is_other_alphabet(character: str) -> bool:
    return character.isalpha() and not _is_wide(character) and "LATIN" not in unicodedata.name(character, "")
