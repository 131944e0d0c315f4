"""Text as a trained model reads it: spelled, within its limit, framed, and cut into windows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from schema_head.protocol import Question, Text, too_long
from schema_head.render.blocks import Ids
from schema_head.render.legibility import Gap, vocabulary_gap
from schema_head.render.prose import prose, words
from schema_head.render.spelling import spell
from schema_head.render.template import Template
from schema_head.render.tokens import PROBE_CHARACTERS, Tokenizer, Tokens

_SENTENCE_ENDS = (".", "!", "?", ";")


@dataclass(frozen=True)
class StateText:
    text: str
    tokens: Tokens

    def cut(self, size: int) -> Iterator[Ids]:
        """Cuts the tokens into runs of at most `size`, each ending with a sentence if one ends in its last quarter."""
        ids, offsets, start = self.tokens.ids, self.tokens.offsets, 0
        while len(ids) - start > size:
            stops = range(start + size, start + size * 3 // 4, -1)
            stop = next((at for at in stops if self.text.endswith(_SENTENCE_ENDS, 0, offsets[at - 1][1])), start + size)
            yield ids[start:stop]
            start = stop
        yield ids[start:]


class Texts:
    """Turns a request's values into the text and tokens of one template."""

    def __init__(self, template: Template, tokenizer: Tokenizer, prose: Callable[[Text], str] = prose) -> None:
        self._template, self.tokenizer, self._prose = template, tokenizer, prose
        self.opening = tokenizer.frame.opening + tokenizer.encode(tokenizer.frame.lead).ids
        self.closing = tokenizer.encode(tokenizer.frame.trail).ids + tokenizer.frame.closing

    def spell(self, text: str, what: str, limit: int) -> str:
        if len(text) > PROBE_CHARACTERS:
            start = spell(text[:PROBE_CHARACTERS], self._template, self.tokenizer, what, limit)
            self.tokenizer.refuse_by_start(start, what, limit)
        return spell(text, self._template, self.tokenizer, what, limit)

    def state(self, value: Text, limit: int) -> StateText:
        text = self.spell(self._prose(value), "The state", limit).strip()
        self.tokenizer.refuse_huge(text, "The state", limit)  # Spelling may have multiplied it.
        tokens = self.tokenizer.encode(text)
        if len(tokens.ids) > limit:
            raise too_long("The state", len(tokens.ids), limit)
        return StateText(text, tokens)

    def wording(self, question: Question) -> list[str]:
        """The question's instructions, and then each option in canonical order."""
        descriptions = [self._prose(description).strip() for description in question.options.values()]
        if question.ordered:
            options = [text or name for name, text in zip(question.options, descriptions, strict=True)]
        else:
            names = map(words, question.options) if question.named else self._template.noul_names
            options = [f"{name}: {text}" if text else name for name, text in zip(names, descriptions, strict=True)]
        return [self._prose(question.instructions), *options]

    def gap(self, value: Text) -> Gap | None:
        return vocabulary_gap(value, self._template, self.tokenizer)

    def warnings(self, field: str, value: Text) -> list[str]:
        return [f"{field}: the model {gap}. The answer may miss what it says."] if (gap := self.gap(value)) else []

    def ids(self, text: str, limit: int) -> Ids:
        """The tokens of a part of the state. A line break at its end is spelled as one inside a text is."""
        return self.tokenizer.encode(self.spell(f"{text}.", "The state", limit)[:-1].strip()).ids
