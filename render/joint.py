"""The `joint` layout: all questions in one prompt, with the tokens that its rotations share as their parent."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from schema_head.protocol import Request, RequestError, check_work, too_long
from schema_head.render import schema_v1
from schema_head.render.blocks import Block, Encoded, Ids, Picture, Prompt, QuestionSpans
from schema_head.render.images import Vision, attachments
from schema_head.render.tokens import Tokenizer

# Isolated questions each repeat the state. Together, their prompts may be this many times the context length.
ISOLATED_CONTEXTS = 8


@dataclass(frozen=True, eq=False)
class _Row:
    ids: Ids
    state: tuple[range, ...]
    questions: tuple[QuestionSpans, ...]


@dataclass
class JointEncoder:
    tokenizer: Tokenizer
    context_length: int
    max_nodes: int
    preview: bool
    share: bool  # Exact only where no token sees a later one.
    isolate: bool
    vision: Vision | None
    name: str = schema_v1.NAME

    def __post_init__(self) -> None:
        self.reads_images = self.vision is not None

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        groups = [[key] for key in request.questions] if self.isolate else [list(request.questions)]
        self._check_nodes(request, groups)
        images = attachments(request, self.vision)
        image_ids = tuple(token for image in images for token in image.ids)
        wording = schema_v1.Wording(request, preview=self.preview)

        firsts: list[_Row] = []  # The limits are judged by the first rotation, before the others are tokenized.
        total, limit = 0, ISOLATED_CONTEXTS * self.context_length
        for keys in groups:
            firsts.append(self._row(request, wording, dict(_orders(request, keys, 0)), image_ids))
            if (total := total + len(firsts[-1].ids)) > limit:
                raise too_long("The request, with a prompt for each question,", total, limit, at_least=True)
            check_work(total * request.options.permutations, max_work)
        rows = [self._rotations(request, wording, *group, image_ids) for group in zip(groups, firsts, strict=True)]

        pictures = tuple(image.decode() for image in images)  # Only now that every limit holds.
        unknown = sum(group[0].ids.count(self.tokenizer.unknown_id) for group in rows)
        warning = f"The model's vocabulary lacks some characters: {unknown} tokens are unknown to it."
        return Encoded(
            rotations=tuple(zip(*(self._prompts(group, pictures) for group in rows), strict=True)),
            input_tokens=sum(len(row.ids) for group in rows for row in group),
            warnings=(warning,) if unknown else (),
            image_tokens=len(image_ids) * sum(map(len, rows)),
        )

    def _check_nodes(self, request: Request, groups: Sequence[Sequence[str]]) -> None:
        nodes = max(sum(1 + len(request.questions[key].options) for key in keys) for keys in groups)
        if nodes > self.max_nodes:
            message = f"Questions and options number {nodes} together, and this model's limit is {self.max_nodes}."
            message += " Split the request."
            raise RequestError("bad_option_count", message, "questions", kind="too_many_options")

    def _rotations(
        self, request: Request, wording: schema_v1.Wording, keys: Sequence[str], first: _Row, image_ids: Ids
    ) -> list[_Row]:
        shown = [_orders(request, keys, turn) for turn in range(request.options.permutations)]
        others = list(dict.fromkeys(shown))[1:]
        rows = {shown[0]: first} | {orders: self._row(request, wording, dict(orders), image_ids) for orders in others}
        return [rows[orders] for orders in shown]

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
            parts = segments.preview, segments.question, *segments.options
            preview, question, *options = (span(part, f"questions.{key}") for part in parts)
            questions.append(QuestionSpans(segments.type, question, tuple(options), preview))
        image_block = (range(len(frame.opening), first),) if image_ids else ()
        return _Row(ids, (*image_block, span(content.state, "state")), tuple(questions))

    def _prompts(self, rows: Sequence[_Row], pictures: tuple[Picture, ...]) -> list[Prompt]:
        """One prompt for each rotation. Equal rotations get the same one."""
        distinct = dict.fromkeys(rows)
        blocks: dict[_Row, tuple[Block, ...]]
        if self.share and len(distinct) > 1:
            columns = zip(*(row.ids[:-1] for row in distinct), strict=False)  # No child may be empty.
            common = takewhile(lambda column: len(set(column)) == 1, columns)
            shared = Block(tuple(column[0] for column in common), pictures=pictures)
            blocks = {row: (shared, Block(row.ids[shared.stop :], shared.stop, (shared,))) for row in distinct}
        else:
            blocks = {row: (Block(row.ids, pictures=pictures),) for row in distinct}
        prompts = {row: Prompt(blocks[row], row.state, row.questions) for row in distinct}
        return [prompts[row] for row in rows]


def _orders(request: Request, keys: Sequence[str], turn: int) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((key, request.questions[key].rotation(turn)) for key in keys)
