"""A backbone's tokenizer, held so that user text never becomes a control token."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

import tokenizers

from schema_head.protocol import too_long
from schema_head.render.blocks import Ids

# About a quarter of a second of tokenizing. Longer text is first judged by this much of it, so that a refusal is quick.
PROBE_CHARACTERS = 250_000
BRIEF_CHARACTERS = 5_000

_SURROGATE = re.compile("[\ud800-\udfff]")
# Some added tokens steer the model without being flagged as special, such as Qwen's <think>.
_MARKUP = re.compile(r"<.+>|\[.+\]")


@dataclass(frozen=True)
class Tokens:
    ids: Ids
    offsets: tuple[tuple[int, int], ...]  # The code points that each token covers.


@dataclass(frozen=True)
class Frame:
    """What a backbone expects around a text. `lead` and `trail` are plain text, tokenized together with it."""

    opening: Ids
    closing: Ids
    lead: str = ""
    trail: str = ""
    between: Ids = ()  # The two texts of a pair.


class Tokenizer:
    def __init__(self, definition: str, chat: tuple[str, str] | None = None) -> None:
        """Reads the content of a tokenizer.json. `chat` is the text before and after a user's turn."""
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_truncation()
        self._backend.no_padding()
        self.size: int = self._backend.get_vocab_size()
        model = json.loads(definition)["model"]
        unknown = model.get("unk_token")
        self.unknown_id: int | None = model.get("unk_id") if unknown is None else self._backend.token_to_id(unknown)
        added = self._backend.get_added_tokens_decoder().items()
        self._control = {index for index, token in added if token.special or _MARKUP.fullmatch(token.content)}
        self._control.discard(self.unknown_id)

        framed, pair = self._backend.encode("a"), self._backend.encode("a", "a")
        self._backend.post_processor = None  # It would trim the offsets.
        if chat:
            self.frame = self._chat_frame(*chat)
        else:
            inside = [index for index, sequence in enumerate(framed.sequence_ids) if sequence is not None]
            between = tuple(pair.ids[inside[-1] + 1 : pair.sequence_ids.index(1)])
            self.frame = Frame(tuple(framed.ids[: inside[0]]), tuple(framed.ids[inside[-1] + 1 :]), between=between)
        self._backend.encode_special_tokens = True
        self.merges_spaces = self.encode("a \n\t  b").ids == self.encode("a b").ids
        self.lacks = lru_cache(maxsize=65536)(self._lacks)

    def _chat_frame(self, before: str, after: str) -> Frame:
        head, tail = self._backend.encode(before), self._backend.encode(after)
        stop = max((at + 1 for at, token in enumerate(head.ids) if token in self._control), default=0)
        start = min((at for at, token in enumerate(tail.ids) if token in self._control), default=len(tail.ids))
        lead = before[head.offsets[stop - 1][1] :] if stop else before
        trail = after[: tail.offsets[start][0]] if start < len(tail.ids) else after
        return Frame(tuple(head.ids[:stop]), tuple(tail.ids[start:]), lead, trail)

    def _lacks(self, character: str) -> bool:
        """Whether the character would become the unknown token, or nothing at all."""
        if character.isspace():
            return False
        ids = self.encode(character).ids
        return self.unknown_id in ids or ids in ((), self.encode(" ").ids)

    def next_token(self, text: str) -> int | None:
        """The token that spells `text` where an answer begins, if one token does."""
        before = self._backend.decode(list(self.frame.closing), skip_special_tokens=False)
        # Alone, a word may be given the token that has a space before it.
        for token in filter(None, [*self.encode(text).ids[-1:], self._backend.token_to_id(text)]):
            if self._backend.decode([*self.frame.closing, token], skip_special_tokens=False) == before + text:
                return token
        return None

    def encode(self, text: str) -> Tokens:
        text = _SURROGATE.sub("\ufffd", text)  # Half an emoji has no UTF-8 form.
        # Only the second form lets other threads run meanwhile.
        encoding = self._backend.encode(text) if len(text) < BRIEF_CHARACTERS else self._backend.encode_batch([text])[0]
        if self._control.isdisjoint(encoding.ids):
            return Tokens(tuple(encoding.ids), tuple(encoding.offsets))
        # A vocabulary may match control tokens in plain text too: spell those a character at a time.
        pairs = []
        for token, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True):
            if token in self._control:
                for at in range(start, stop):
                    pairs += [(part, (at, at + 1)) for part in self._backend.encode(text[at]).ids]
            else:
                pairs.append((token, (start, stop)))
        return Tokens(tuple(token for token, _ in pairs), tuple(offset for _, offset in pairs))

    def refuse_huge(self, text: str, what: str, limit: int) -> None:
        """Refuse text that is far past the limit without tokenizing all of it."""
        if len(text) > PROBE_CHARACTERS:
            self.refuse_by_start(text, what, limit)

    def refuse_by_start(self, text: str, what: str, limit: int) -> None:
        if (count := len(self.encode(text[:PROBE_CHARACTERS]).ids)) > limit:
            raise too_long(what, count, limit, at_least=True)
