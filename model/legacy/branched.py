"""The `branched` layout: the state is read in windows that do not see the question, which is a child of them all."""

from dataclasses import dataclass, replace

from schema_head.protocol import Request, SetupError
from schema_head.render.blocks import Block, Prompt, Sharing
from schema_head.render.paired import KnownBlocks, PairedEncoder, QuestionIds
from schema_head.render.placing import Placed, Sought
from schema_head.render.selection import Window
from schema_head.render.template import StoredTemplate
from schema_head.render.texts import StateText

UNPAIRED = (
    "state: it has over {} tokens, so this model read it without seeing the questions, and its answers are close to "
    "guesses. The latest bundled models, and those trained from them, read long states."
)


def branches(template: StoredTemplate) -> bool:
    """Whether it has this layout, for all states or for those that are too long to pair."""
    return template.layout == "branched" or bool(template.max_paired_tokens and not template.passage_tokens)


def todays_template(old: StoredTemplate, model: str) -> StoredTemplate:
    """The template that a model is continued in. If it branched its long states, it now reads them in passages."""
    if old.layout == "branched":
        raise SetupError(f"{model} has the branched layout, which is no longer trained. Use --from base or large.")
    passages = old.passage_tokens or (old.max_paired_tokens and min(old.max_paired_tokens, old.window_tokens))
    return old.model_copy(update={"version": 2, "passage_tokens": passages})


@dataclass(frozen=True)
class _Parents(Window):
    blocks: tuple[Block, ...] = ()


class BranchedEncoder(PairedEncoder):
    def _place(self, request: Request, state: StateText, sought: Sought) -> Placed:
        most, paired = self._template.max_paired_tokens, self._template.layout == "paired"
        if paired and most and len(state.tokens.ids) <= most:
            return super()._place(request, state, sought)
        blocks: list[Block] = []
        for part in state.cut(self._template.window_tokens):
            blocks.append(Block(self._framed(part), blocks[-1].stop if blocks else 0))
        return Placed([[_Parents((), blocks=tuple(blocks))]] * len(sought), (UNPAIRED.format(most),) * paired)

    def _prompt(self, window: Window, question: QuestionIds, order: tuple[int, ...], known: KnownBlocks) -> Prompt:
        if not isinstance(window, _Parents):
            return super()._prompt(window, question, order, known)
        blocks, spans = self._lay_out((), question, order, {})
        start, moved = window.blocks[-1].stop, dict[Block, Block]()
        for block in blocks:
            parents = (*window.blocks, *(moved[parent] for parent in block.parents))
            moved[block] = known.setdefault((block.ids, parents), Block(block.ids, start + block.start, parents))
        heading, *options = (range(start + one.start, start + one.stop) for one in (spans.question, *spans.options))
        spans = replace(spans, question=heading, options=tuple(options))
        return Prompt((*window.blocks, *(moved[block] for block in blocks)), (range(start),), (spans,))


def branched_encoder(template: StoredTemplate, sharing: Sharing) -> type[BranchedEncoder] | None:
    """The encoder of a template that has this layout. It refuses a backbone that cannot share the state's windows."""
    one_window = sharing is Sharing.PREFIX and template.window_tokens >= template.max_state_tokens
    if template.layout == "branched" and not (sharing is Sharing.WINDOWS or one_window):
        raise SetupError("This backbone cannot do the model's branched layout. Use the one that it was trained on.")
    return BranchedEncoder if branches(template) else None
