"""The `joint` layout: all questions in one prompt, with the tokens that its rotations share as their parent."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from render import schema_v1
from render.blocks import Block, Encoded, Ids, Picture, Prompt, QuestionSpans
from render.errors import RequestError, too_long
from render.images import Vision, attachments, refuse_images
from render.request import Request, rotation
from render.tokens import Tokenizer

# Isolated questions each repeat the state. Together, their prompts may be this many times the context length.
ISOLATED_CONTEXTS = 8

_Orders = tuple[tuple[int, ...], ...]  # The displayed order of each question in a prompt.


@dataclass(frozen=True)
class _Row:
    ids: Ids
    state: tuple[range, ...]
    questions: tuple[QuestionSpans, ...]


@dataclass(frozen=True)
class JointEncoder:
    tokenizer: Tokenizer
    context_length: int
    max_nodes: int
    preview: bool
    share: bool  # Exact only where no token sees a later one.
    isolate: bool
    vision: Vision | None
    name: str = schema_v1.NAME

    @property
    def reads_images(self) -> bool:
        return self.vision is not None

    def encode(self, request: Request) -> Encoded:
        groups = [[key] for key in request.questions] if self.isolate else [list(request.questions)]
        self._check_nodes(request, groups)
        if self.vision is None:
            refuse_images(request)
        images = [(image, self.vision) for image in attachments(request, self.vision)] if self.vision else []
        image_ids = tuple(token for image, vision in images for token in image.ids(vision))

        wording = schema_v1.Wording(request, preview=self.preview)
        turns = range(request.options.permutations)
        shown = [[tuple(rotation(request.questions[key], turn) for key in keys) for turn in turns] for keys in groups]
        rows: list[dict[_Orders, _Row]] = []
        total, limit = 0, ISOLATED_CONTEXTS * self.context_length
        for keys, orders in zip(groups, shown, strict=True):
            rows.append(
                {o: self._row(request, wording, dict(zip(keys, o, strict=True)), image_ids) for o in set(orders)}
            )
            if (total := total + len(rows[-1][orders[0]].ids)) > limit:
                raise too_long("The request, with a prompt for each question,", total, limit, at_least=True)

        pictures = tuple(image.decode(vision) for image, vision in images)  # Only now that every limit holds.
        by_group = [self._prompts(group, orders, pictures) for group, orders in zip(rows, shown, strict=True)]
        count = sum(len(group[o].ids) for group, orders in zip(rows, shown, strict=True) for o in orders)
        unknown = sum(
            group[orders[0]].ids.count(self.tokenizer.unknown_id) for group, orders in zip(rows, shown, strict=True)
        )
        warnings = (
            (f"The model's vocabulary lacks some characters: {unknown} tokens are unknown to it.",) if unknown else ()
        )
        return Encoded(tuple(zip(*by_group, strict=True)), count, warnings, len(image_ids) * len(groups) * len(turns))

    def _check_nodes(self, request: Request, groups: Sequence[Sequence[str]]) -> None:
        nodes = max(sum(1 + len(request.questions[key].options) for key in keys) for keys in groups)
        if nodes > self.max_nodes:
            message = f"Questions and options number {nodes} together, and this model's limit is {self.max_nodes}."
            raise RequestError(
                "bad_option_count", f"{message} Split the request.", "questions", kind="too_many_options"
            )

    def _row(
        self, request: Request, wording: schema_v1.Wording, orders: Mapping[str, Sequence[int]], image_ids: Ids
    ) -> _Row:
        frame = self.tokenizer.frame
        content = wording.content(orders, frame.lead)
        text = content.text + frame.trail
        self.tokenizer.refuse_huge(text, "The prompt", self.context_length)
        tokens = self.tokenizer.encode(text)
        ids = frame.opening + image_ids + tokens.ids + frame.closing
        if len(ids) > self.context_length:
            raise too_long("The prompt", len(ids), self.context_length)

        # A token belongs to the segment that holds its first character that is not white space.
        anchors = [
            start if text[start:stop].isspace() else stop - len(text[start:stop].lstrip())
            for start, stop in tokens.offsets
        ]
        first = len(frame.opening) + len(image_ids)

        def span(segment: range, field: str) -> range:
            start, stop = bisect_left(anchors, segment.start), bisect_left(anchors, segment.stop)
            if segment and start == stop:
                raise RequestError("invalid_request", f"{field} has a text of which this model reads nothing.", field)
            return range(first + start, first + stop) if segment else range(0)

        questions = []
        for key, segments in zip(orders, content.questions, strict=True):
            preview, question, *options = (
                span(segment, f"questions.{key}")
                for segment in (segments.preview, segments.question, *segments.options)
            )
            questions.append(QuestionSpans(request.questions[key].type, question, tuple(options), preview))
        image_block = (range(len(frame.opening), first),) if image_ids else ()
        return _Row(ids, (*image_block, span(content.state, "state")), tuple(questions))

    def _prompts(
        self, rows: Mapping[_Orders, _Row], shown: Sequence[_Orders], pictures: tuple[Picture, ...]
    ) -> list[Prompt]:
        """One prompt for each rotation. Equal rotations get the same one."""
        if self.share and len(rows) > 1:
            columns = zip(*(row.ids[:-1] for row in rows.values()), strict=False)  # No child may be empty.
            common = takewhile(lambda column: len(set(column)) == 1, columns)
            shared = Block(tuple(column[0] for column in common), pictures=pictures)
            blocks = {o: (shared, Block(row.ids[shared.stop :], shared.stop, (shared,))) for o, row in rows.items()}
            prompts = {o: Prompt(blocks[o], row.state, row.questions) for o, row in rows.items()}
        else:
            prompts = {
                o: Prompt((Block(row.ids, pictures=pictures),), row.state, row.questions) for o, row in rows.items()
            }
        return [prompts[orders] for orders in shown]
