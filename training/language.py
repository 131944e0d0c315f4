"""Notices rows in a language that an English encoder reads badly."""

import random
import re
from collections.abc import Sequence
from functools import cache

from schema_head.data.records import Record
from schema_head.render.prose import prose
from schema_head.render.tokens import Tokenizer

SAMPLED_ROWS, SAMPLED_CHARACTERS = 1000, 500
FEWEST_LETTERS = 15  # A shorter text may be a name or a code.
KNOWN_SHARE = 0.55  # Of a row's letters, in words that the vocabulary holds whole. English has more.
MANY_ROWS = 0.1
MULTILINGUAL_TOKENS = 100_000  # A vocabulary of this size is not for one language.

_WORD = re.compile(r"[^\W\d_]+")


def is_multilingual(tokenizer: Tokenizer) -> bool:
    return tokenizer.size >= MULTILINGUAL_TOKENS


def _foreign_share(texts: Sequence[str], tokenizer: Tokenizer) -> float:
    @cache
    def known(word: str) -> bool:
        return word.isascii() and len(tokenizer.encode(f" {word}").ids) == 1

    def foreign(text: str) -> bool:
        words = _WORD.findall(text[:SAMPLED_CHARACTERS])
        letters = sum(map(len, words))
        return letters >= FEWEST_LETTERS and sum(map(len, filter(known, words))) < KNOWN_SHARE * letters

    return sum(map(foreign, texts)) / len(texts)


def language_notice(records: Sequence[Record], tokenizer: Tokenizer) -> str:
    sample = random.Random(0).sample(records, min(len(records), SAMPLED_ROWS))
    if is_multilingual(tokenizer):
        return ""
    if (share := _foreign_share([prose(record.request.state) for record in sample], tokenizer)) < MANY_ROWS:
        return ""
    return (
        f"About {share:.0%} of the rows do not look like English, and this encoder knows few of their words. "
        "Train with --multilingual."
    )
