"""Names and labels, compared as people mean them."""

import re
import unicodedata

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # A spreadsheet's 1.0 or 1,00; not 1,000.
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d_", "''\"\" ")


def fold(text: str) -> str:
    """The text without the differences that nobody means: case, spacing, underscores, kinds of quote, a final stop."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_QUOTES).casefold().split()).removesuffix(".")
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text
