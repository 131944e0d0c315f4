"""A backbone's tokenizer, held so that user text never becomes a control token."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

import tokenizers

from render.blocks import Ids
from render.errors import too_long

# About a second of tokenizing. Longer text is first judged by this much of it, so that a refusal is quick.
PROBE_CHARACTERS = 1_000_000

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Tokens:
    ids: Ids
    offsets: tuple[tuple[int, int], ...]  # The code points that each token covers.


class Tokenizer:
    def __init__(self, definition: str) -> None:
        """`definition` is the content of a tokenizer.json."""
        self._text = tokenizers.Tokenizer.from_str(definition)
        self._text.no_truncation()
        self._text.no_padding()
        self._text.encode_special_tokens = True
        model = json.loads(definition)["model"]
        unknown = model.get("unk_token")
        self._unknown_id = model.get("unk_id") if unknown is None else self._text.token_to_id(unknown)
        added = self._text.get_added_tokens_decoder()
        self._control = {index for index, token in added.items() if token.special} - {self._unknown_id}
        framed = self._text.encode("a")
        first, last = (framed.sequence_ids.index(0), len(framed.ids) - framed.sequence_ids[::-1].index(0))
        # The control tokens that the backbone expects around a text, such as T5's end token.
        self.opening: Ids = tuple(framed.ids[:first])
        self.closing: Ids = tuple(framed.ids[last:])
        self._text.post_processor = None  # It would trim the offsets.
        self.lacks = lru_cache(maxsize=65536)(self._lacks)

    def _lacks(self, character: str) -> bool:
        """Whether the character would become the unknown token, or nothing at all."""
        if character.isspace():
            return False
        ids = self.encode(character).ids
        return self._unknown_id in ids or ids in ((), self.encode(" ").ids)

    def encode(self, text: str) -> Tokens:
        text = _SURROGATE.sub("\ufffd", text)  # Half an emoji has no UTF-8 form.
        encoding = self._text.encode(text)
        if self._control.isdisjoint(encoding.ids):
            return Tokens(tuple(encoding.ids), tuple(encoding.offsets))
        # A vocabulary may hold its control tokens as ordinary pieces too: spell those a character at a time.
        pairs = []
        for token, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True):
            if token in self._control:
                pairs += [(part, (at, at + 1)) for at in range(start, stop) for part in self._text.encode(text[at]).ids]
            else:
                pairs.append((token, (start, stop)))
        return Tokens(tuple(token for token, _ in pairs), tuple(offset for _, offset in pairs))

    def refuse_huge(self, text: str, what: str, limit: int) -> None:
        """Refuse text that is far past the limit without tokenizing all of it."""
        if len(text) > PROBE_CHARACTERS and (count := len(self.encode(text[:PROBE_CHARACTERS]).ids)) > limit:
            raise too_long(what, count, limit, at_least=True)
