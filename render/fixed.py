"""The `apart` layout, of a fixed-label model: only the state is read, and each label is a row of a linear term."""

from collections.abc import Mapping, Sequence

from schema_head.protocol import Question, Request, check_work, reading, too_long
from schema_head.render.blocks import Block, Encoded, Prompt, QuestionSpans, token_count
from schema_head.render.images import refuse_images
from schema_head.render.known import CATCH_ALL_ROW, Known, label_rows, recognise
from schema_head.render.template import StoredTemplate
from schema_head.render.texts import Texts


class FixedEncoder:
    reads_images = False

    def __init__(self, template: StoredTemplate, texts: Texts, known: Mapping[str, Known], max_positions: int) -> None:
        self.name, self.context_length, self.tokenizer = template.name, template.max_state_tokens, texts.tokenizer
        self._known, self.texts = known, texts
        self._opening = texts.opening + self.tokenizer.encode(template.prefix.rstrip(" ")).ids
        frame = len(self._opening + texts.closing)
        self._room = max_positions - frame
        longest = (template.max_row_tokens or max_positions) - frame
        self._window = max(1, min(template.window_tokens, self._room, longest))
        rows = label_rows(known).items()
        self._rows = {key: dict(zip(known[key].question.options, own, strict=True)) for key, own in rows}
        self._labels = [self._block(text, key) for key in known for text in texts.wording(known[key].question)[1:]]

    def _block(self, text: str, key: str) -> Block:
        what = f"A text of the question {key!r}"
        with reading("The fixed questions"):
            ids = self.tokenizer.encode(self.texts.spell(text, what, self._room)).ids
            if len(ids) > self._room:
                raise too_long(what, len(ids), self._room)
        return Block(self._opening + ids + self.texts.closing)

    def label_texts(self) -> list[tuple[Block, ...]]:
        """Each label's name and description as a text of one window, which training learns from."""
        return [(block,) for block in self._labels]

    def windows(self, request: Request) -> tuple[Block, ...]:
        """Cuts the state into texts of their own, so that it may be longer than the backbone's positions."""
        refuse_images(request)
        state = self.texts.state(request.state, self.context_length)
        return tuple(Block(self._opening + part + self.texts.closing) for part in state.cut(self._window))

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        found = {key: recognise(key, question, self._known) for key, question in request.questions.items()}
        windows = self.windows(request)
        prompts = self._prompts(windows, [(name, request.questions[key]) for key, (name, _) in found.items()])
        warnings = self.texts.warnings("state", request.state) + [one for _, own in found.values() for one in own]
        check_work(tokens := token_count(windows), max_work)
        return Encoded((prompts,) * request.options.permutations, tokens, tuple(warnings))

    def _prompts(self, windows: tuple[Block, ...], questions: Sequence[tuple[str, Question]]) -> tuple[Prompt, ...]:
        """One prompt for all questions, each of which comes with the id of the trained one that answers it."""
        spans = []
        for name, asked in questions:
            rows = tuple(self._rows[name].get(label, CATCH_ALL_ROW) for label in asked.options)
            spans.append(QuestionSpans(asked.type, range(0), (), labels=rows))
        return (Prompt(windows, (range(token_count(windows)),), tuple(spans)),)
