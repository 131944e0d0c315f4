"""Encodes for a fixed-label model. Only its head joins the state and the questions.

The blocks of the trained questions are constant, so the backbone reads them once. A request only selects among them.
"""

from collections.abc import Mapping
from itertools import accumulate, count

from schema_head.protocol import Question, Request, check_work, too_long
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, token_count
from schema_head.render.images import refuse_images
from schema_head.render.known import Known, recognise
from schema_head.render.layouts import Fixed
from schema_head.render.separate import wording
from schema_head.render.template import Template
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer


class FixedEncoder:
    reads_images = False

    def __init__(
        self, template: Template, layout: Fixed, tokenizer: Tokenizer, known: Mapping[str, Known], max_positions: int
    ) -> None:
        self.name = template.name
        self.context_length = template.max_state_tokens
        self._layout, self._tokenizer, self._known = layout, tokenizer, known
        self._texts = Texts(template, tokenizer)
        self._room = max_positions - len(self._texts.opening + self._texts.closing)
        self._headings: dict[str, Block] = {}
        self._options: dict[str, dict[str, tuple[int, Block]]] = {}  # Each with its row in the head's linear term.
        rows = count()
        for key, entry in known.items():
            instructions, *options = wording(entry.question, template)
            self._headings[key] = self._constant(instructions or key, key)
            self._options[key] = {
                name: (next(rows), self._constant(text, key))
                for name, text in zip(entry.question.options, options, strict=True)
            }

    def _constant(self, text: str, key: str) -> Block:
        what = f"A text of the question {key!r}"
        ids = self._tokenizer.encode(self._texts.spell(text, what, self._room)).ids
        if len(ids) > self._room:
            raise too_long(what, len(ids), self._room)
        return Block(self._framed(ids), constant=True)

    def _framed(self, ids: Ids) -> Ids:
        return self._texts.opening + ids + self._texts.closing

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        refuse_images(request)
        found = {key: recognise(key, question, self._known) for key, question in request.questions.items()}
        state = self._texts.state(request.state, self.context_length)
        # Each window is a text of its own, so a state may be longer than the backbone's positions.
        windows = tuple(Block(self._framed(part)) for part in state.cut(min(self._layout.window_tokens, self._room)))
        prompts = tuple(self._prompt(windows, name, request.questions[key]) for key, (name, _) in found.items())
        warnings = self._texts.warnings("state", request.state) + [one for _, own in found.values() for one in own]
        check_work(tokens := token_count(windows), max_work)
        return Encoded((prompts,) * request.options.permutations, tokens, tuple(warnings))

    def _prompt(self, windows: tuple[Block, ...], name: str, asked: Question) -> Prompt:
        rows, options = zip(*(self._options[name][label] for label in asked.options), strict=True)
        blocks = (*windows, self._headings[name], *options)
        stops = list(accumulate(len(block.ids) for block in blocks))[len(windows) - 1 :]
        heading, *spans = map(range, stops, stops[1:])
        return Prompt(blocks, (range(stops[0]),), (QuestionSpans(asked.type, heading, tuple(spans), labels=rows),))
