"""Finds the text that is in a language which a model does not know, though it knows the letters."""

import re
from collections.abc import Collection
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from schema_head.protocol import Text
from schema_head.render.legibility import FEWEST_LETTERS, Gap, fields, grave_gap, size

KNOWN_CHANCE = 0.02  # A text is taken to be in another language only if the known ones have less than this.
SURE_CHANCE = 0.25  # And one other has this much. Random letters spread their chance thinly.
SAMPLE_WORDS, SAMPLE_CHARACTERS = 200, 4000  # Some scripts have no spaces between words.

# Odd English is taken for Nigerian Pidgin, technical English for Latin, and code for no language.
_LIKE_ENGLISH = ("pcm", "la", "zxx")
_CODE = re.compile(r"[\d_/\\=@#<>{}\[\]|$]|\w[.:(]\w|[a-z][A-Z]")


def language_gap(value: Text, known: Collection[str]) -> Gap | None:
    """What is lost of a value to a model that knows these languages, by their ISO 639 codes."""
    own = fields(value)
    found = [foreign(field.text, known) for field in own]
    if not (code := next(filter(None, found), None)):
        return None
    lost = [size(field.text) if one else 0 for field, one in zip(own, found, strict=True)]
    return grave_gap(own, lost, f"it seems to be in a language that the model does not know (ISO 639: {code})")


def foreign(text: str, known: Collection[str]) -> str | None:
    """The text's language, if it is surely none of those known. Names and code say nothing of it, and are left out."""
    words = [word for word in text.split() if not (word.istitle() or _CODE.search(word))]
    sample = " ".join(words[:: 1 + len(words) // SAMPLE_WORDS])[:SAMPLE_CHARACTERS]
    if size("".join(filter(str.isalpha, sample))) < FEWEST_LETTERS or (len(words) < 2 and sample.isascii()):
        return None
    ranked: list[tuple[str, float]] = _identifier().rank(sample)
    chance = sum(p for code, p in ranked if code in known or code in _LIKE_ENGLISH)
    return ranked[0][0] if chance < KNOWN_CHANCE and ranked[0][1] >= SURE_CHANCE else None


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
