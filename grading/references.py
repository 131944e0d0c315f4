"""Splits a reference answer into parts, so that a response can be checked for each."""

import re

from schema_head.grading.claims import cut

_ANY_OF = re.compile(r"\b(?:any (?:\w+ )?of|(?:one|two|three) of|either|accept(?:able)?\b|e\.g\.)", re.IGNORECASE)
_ALTERNATIVES = re.compile(r"\b(?:or|such as|for example)\b|[^\W\d] ?[/|] ?\w|\w ?[/|] ?[^\W\d]", re.IGNORECASE)
_COUNTS = {"a": 1, "an": 1, "one": 1, "any": 1, "some": 1, "two": 2, "three": 3, "four": 4, "five": 5}
_ASKS_FOR = re.compile(
    rf"\b(?:(?:name|give|list|mention|state|suggest)(?: me)?(?: at least| any)?|is(?= one| an example)) "
    rf"({'|'.join(_COUNTS)})\b",
    re.IGNORECASE,
)
_ASKS_FOR_SEVERAL = re.compile(r"\b(?:are|were|list|all|both|two|three|four|five|which \w+s)\b", re.IGNORECASE)
_EXPLAINS = re.compile(r"(?:when|if|because|since)\b", re.IGNORECASE)
_AND = re.compile(r"[,;]? (?:and|while|whereas|but|as well as|plus|&) ")
_COMMA = re.compile(r"[,;] (?!\d{4}\b)")
_BRACKETS = re.compile(r" ?\([^()]*\)")


def parts(reference: str, question: str) -> list[str]:
    """The parts to look for. There are none if the reference says one thing, or allows any of several answers."""
    if _ANY_OF.search(reference):
        return []
    readings = [text for one in cut(reference).statements for text in one.readings]
    found = list(dict.fromkeys(part for text in readings for part in _pieces(text, question)))
    asked = _ASKS_FOR.search(question)
    return [] if len(found) < 2 or (asked and _COUNTS[asked[1].casefold()] < len(found)) else found


def _pieces(sentence: str, question: str) -> list[str]:
    """Splits a sentence into its items. Commas alone split only figures, or where the question asks for several."""
    text = _BRACKETS.sub("", sentence).rstrip(".") or sentence
    if _ALTERNATIVES.search(text) or _EXPLAINS.match(text):
        return [text]
    pieces = [piece for part in _AND.split(text) for piece in _COMMA.split(part) if piece]
    figures = all(" " in piece and any(map(str.isdigit, piece)) for piece in pieces)
    return pieces if _AND.search(text) or figures or _ASKS_FOR_SEVERAL.search(question) else [text]
