"""Rewrites the characters that a tokenizer lacks, so that none of them vanishes."""

import re
import unicodedata
from collections import Counter

from schema_head.protocol import normalised, too_long
from schema_head.render.template import Template
from schema_head.render.tokens import BRIEF_CHARACTERS, Tokenizer

ACCENT_MARK = "\u2032"  # A prime follows a letter whose accent the tokenizer lacks.
FLOOD_CHARACTERS = 64

_SPACES = re.compile(r"[^\S\x1c-\x1f\x85]{2,}")  # Less the control characters that only Python counts as space.
_BARE_LINE_END = re.compile(r"(?<=[^\s.,;:!?])[^\S\n]*\n(?=\s*\S)")


def spell(text: str, template: Template, tokenizer: Tokenizer, what: str, limit: int) -> str:
    """Rewrites the characters that the tokenizer lacks. Over `limit` of them are refused before any is rewritten."""
    text = tidied(text, template)
    if template.line_break:
        text = _BARE_LINE_END.sub(lambda _: f"{template.line_break} ", text)
    table = dict(template.spellings)
    rewritten = 0
    for character, count in Counter(text).items():
        if character not in table and tokenizer.lacks(character):
            if (rewritten := rewritten + count) > limit:
                raise too_long(what, rewritten, limit, at_least=True)
            table[character] = _stand_in(character, tokenizer) or f"u{ord(character):04x}"
    text = text.translate(str.maketrans(table))
    # The tokens stay the same, but a tokenizer takes seconds over a flood of spaces.
    return _SPACES.sub(" ", text) if tokenizer.merges_spaces and len(text) > BRIEF_CHARACTERS else text


def tidied(text: str, template: Template) -> str:
    """Composes a text's accents, and turns a flood of characters that are spelled as blanks into one gap."""
    blanks = [one for one, spelling in template.spellings.items() if not spelling.strip() and one in text]

    def gap(run: re.Match[str]) -> str:
        flood = run[0]
        return ("\n" if "\n" in flood else " ") if any(one in flood for one in blanks) else flood

    if blanks:
        text = re.sub(rf"[\s{re.escape(''.join(blanks))}]{{{FLOOD_CHARACTERS},}}", gap, text)
    return normalised("NFC", text)


def is_numbered(character: str, tokenizer: Tokenizer) -> bool:
    """Whether it can only be given as its code point, which means nothing to a model."""
    return tokenizer.lacks(character) and _stand_in(character, tokenizer) is None


def _stand_in(character: str, tokenizer: Tokenizer) -> str | None:
    """Spells a character for an English reader: a symbol by its name, or a Latin letter without its accent."""
    name = unicodedata.name(character, "")
    if name and unicodedata.category(character).startswith(("S", "P", "No")):
        return f" {name.lower()} "
    base = unicodedata.normalize("NFD", character)[0]
    if base.isascii() and base.isalpha():
        return base + ("'" if tokenizer.lacks(ACCENT_MARK) else ACCENT_MARK)
    return None
