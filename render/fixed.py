"""Encodes for a fixed-label model. Only its head joins the state and the questions.

The blocks of the trained questions are constant, so the backbone reads them once. A request only selects among them.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from schema_head.protocol import Question, Request, check_work, too_long
from schema_head.render.blocks import Block, Encoded, Ids, Prompt, QuestionSpans, token_count
from schema_head.render.images import refuse_images
from schema_head.render.known import CATCH_ALL_ROW, Known, label_rows, recognise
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
        self.name, self.context_length, self.tokenizer = template.name, template.max_state_tokens, tokenizer
        self._layout, self._known, self._texts = layout, known, Texts(template, tokenizer)
        self._opening = self._texts.opening + tokenizer.encode(layout.prefix.rstrip(" ")).ids
        frame = len(self._opening + self._texts.closing)
        self._room = max_positions - frame
        self._window = max(1, min(layout.window_tokens, self._room, (layout.max_row_tokens or max_positions) - frame))
        self._headings: dict[str, Block] = {}
        self._options: dict[str, dict[str, tuple[int, Block]]] = {}  # Each with its row in the linear term.
        for key, rows in label_rows(known).items():
            instructions, *options = wording(known[key].question, template)
            self._headings[key] = self._constant(instructions or key, key)
            self._options[key] = {
                name: (row, self._constant(text, key))
                for name, row, text in zip(known[key].question.options, rows, options, strict=True)
            }

    def _constant(self, text: str, key: str) -> Block:
        what = f"A text of the question {key!r}"
        ids = self.tokenizer.encode(self._texts.spell(text, what, self._room)).ids
        if len(ids) > self._room:
            raise too_long(what, len(ids), self._room)
        return Block(self._framed(ids), constant=True)

    def _framed(self, ids: Ids) -> Ids:
        return self._opening + ids + self._texts.closing

    def windows(self, request: Request) -> tuple[Block, ...]:
        """Each is a text of its own, so a state may be longer than the backbone's positions."""
        refuse_images(request)
        state = self._texts.state(request.state, self.context_length)
        return tuple(Block(self._framed(part)) for part in state.cut(self._window))

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        found = {key: recognise(key, question, self._known) for key, question in request.questions.items()}
        windows = self.windows(request)
        prompts = self._prompts(windows, [(name, request.questions[key]) for key, (name, _) in found.items()])
        warnings = self._texts.warnings("state", request.state) + [one for _, own in found.values() for one in own]
        check_work(tokens := token_count(windows), max_work)
        return Encoded((prompts,) * request.options.permutations, tokens, tuple(warnings))

    def _prompts(self, windows: tuple[Block, ...], questions: Sequence[tuple[str, Question]]) -> tuple[Prompt, ...]:
        """Each question comes with the id of the trained one that answers it."""
        prompts = []
        for name, asked in questions:
            rows, options = zip(*(self._options[name][label] for label in asked.options), strict=True)
            blocks = (*windows, self._headings[name], *options)
            stops = list(accumulate(len(block.ids) for block in blocks))[len(windows) - 1 :]
            heading, *spans = map(range, stops, stops[1:])
            question = QuestionSpans(asked.type, heading, tuple(spans), labels=rows)
            prompts.append(Prompt(blocks, (range(stops[0]),), (question,)))
        return tuple(prompts)


class PooledEncoder(FixedEncoder):
    """For a model that reads the state alone. Its labels are rows of a linear term, and their texts serve training."""

    def label_texts(self) -> list[tuple[Block, ...]]:
        return [(block,) for options in self._options.values() for _, block in options.values()]

    def _prompts(self, windows: tuple[Block, ...], questions: Sequence[tuple[str, Question]]) -> tuple[Prompt, ...]:
        spans = []
        for name, asked in questions:
            own = self._options[name]
            rows = tuple(own[label][0] if label in own else CATCH_ALL_ROW for label in asked.options)
            spans.append(QuestionSpans(asked.type, range(0), (), labels=rows))
        return (Prompt(windows, (range(token_count(windows)),), tuple(spans)),)
