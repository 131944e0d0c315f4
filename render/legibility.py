"""Finds the text that a model cannot read, so that the response can say so."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from schema_head.protocol import Text
from schema_head.render.spelling import is_numbered, tidied
from schema_head.render.template import Template
from schema_head.render.tokens import Tokenizer

FEWEST_LETTERS = 12  # Less than this in a line or field, such as a name, is not worth a warning beside readable text.
WIDE_LETTERS = 3  # A Chinese or Japanese character says about as much as this many letters.
# A vocabulary may hold a script's letters and none of its words, as English ones do for Russian.
SPELLED_SHARE, SPELLED_LETTERS, SAMPLE_WORDS = 0.75, 4, 200

_LINE = re.compile(r"\S[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*")  # What `splitlines` gives, less the blank ones.
_CAUSE = "because its vocabulary lacks the characters or the words"


def unreadable(field: str, value: Text, template: Template, tokenizer: Tokenizer) -> list[str]:
    """A warning if the model cannot read most of the value, or most of one of its fields or lines."""
    texts = ((path, tidied(text, template)) for path, text in _strings(value, ()))
    lines = [(path, line.split()) for path, text in texts for line in _LINE.findall(text)]
    foreign = dict.fromkeys(word for _, words in lines for word in words if not word.isascii())
    if not foreign:
        return []
    characters = set("".join(foreign))
    other = set(filter(_is_other_alphabet, characters))
    lacking = {one for one in characters - template.spellings.keys() if is_numbered(one, tokenizer)}
    lost = {word for word in foreign if not lacking.isdisjoint(word)}
    mixed = [word for word in foreign if not other.isdisjoint(word)]
    sample = ["".join(filter(other.__contains__, word)) for word in mixed[:SAMPLE_WORDS]]
    if (count := sum(map(len, sample))) >= SPELLED_LETTERS:
        tokens = len(tokenizer.encode(" ".join(sample)).ids)
        lost.update(mixed if tokens >= SPELLED_SHARE * count else ())
    sizes = [(path, sum(_size(w) for w in words if w in lost), sum(map(_size, words))) for path, words in lines]
    if 2 * sum(part for _, part, _ in sizes) > sum(whole for _, _, whole in sizes):
        return [f"{field}: the model cannot read most of this text, {_CAUSE}. Do not trust the probabilities."]
    longest = max(whole for _, _, whole in sizes)
    for path, part, whole in sizes:
        if 2 * part > whole and (part >= FEWEST_LETTERS or whole == longest):
            where = f"the field {path[-1]!r}" if path else "a part of this text"
            return [f"{field}: the model cannot read {where}, {_CAUSE}. The answer may miss what it says."]
    return []


def _strings(value: Text, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields each string with its keys. English keys are not yielded, as they would outweigh a short message."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from [] if key.isascii() else [(keys, key)]
            yield from _strings(value[key], (*keys, key))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, keys)


def _size(word: str) -> int:
    if word.isascii():
        return len(word)
    return sum(count * (WIDE_LETTERS if _is_wide(one) else 1) for one, count in Counter(word).items())


def _is_wide(character: str) -> bool:
    return character.isalpha() and unicodedata.east_asian_width(character) == "W"


def _is_other_alphabet(character: str) -> bool:
    return character.isalpha() and not _is_wide(character) and "LATIN" not in unicodedata.name(character, "")
