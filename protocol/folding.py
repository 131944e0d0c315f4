"""Normalises names and labels, so that they can be compared."""

import re
import unicodedata
from typing import Literal

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # A spreadsheet's 1.0 or 1,00; not 1,000.
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d_", "''\"\" ")
_PIECE = 64  # Characters. No language puts nearly so many marks on one letter.


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Normalises Unicode. A text with a long run of combining marks goes in pieces, as sorting one is quadratic."""
    if text.isascii() or not _has_long_run(text):
        return unicodedata.normalize(form, text)
    return "".join(unicodedata.normalize(form, text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))


def _has_long_run(text: str) -> bool:
    """Whether some piece is all combining marks. Any run of twice a piece's length holds such a piece."""

    def is_mark(character: str) -> bool:
        return unicodedata.combining(unicodedata.normalize("NFKD", character)[0]) > 0

    return any(all(map(is_mark, text[at : at + _PIECE])) for at in range(0, len(text) - _PIECE, _PIECE))


def fold(text: str) -> str:
    """The text without the differences that nobody means: case, spacing, underscores, kinds of quote, a final stop."""
    text = " ".join(normalised("NFKC", text).translate(_QUOTES).casefold().split()).removesuffix(".")
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text
