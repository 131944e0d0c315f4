"""A fixed-label model of formats 1 to 3: a schema head that reads the labels' texts, plus a linear term."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from schema_head.model.backbones.base import by_block
from schema_head.model.encoders import read_texts
from schema_head.model.head import HeadSizes, SchemaHead
from schema_head.model.head_files import load_head
from schema_head.model.kinds import Engines
from schema_head.model.kinds.head import HeadPredictor
from schema_head.model.passes import Reading
from schema_head.model.pooling import Tap
from schema_head.model.spec import Spec
from schema_head.protocol import Question
from schema_head.render.blocks import Block, Prompt, QuestionSpans, distinct_blocks
from schema_head.render.fixed import FixedEncoder


class LabelHead(SchemaHead):
    def __init__(self, sizes: HeadSizes, hidden_size: int, taps: Sequence[Tap], labels: int) -> None:
        super().__init__(sizes, hidden_size, taps)
        self.label_term = nn.Linear(hidden_size, labels)


class LabelHeadEncoder(FixedEncoder):
    def _prompts(self, windows: tuple[Block, ...], questions: Sequence[tuple[str, Question]]) -> tuple[Prompt, ...]:
        """A prompt for each question: the state, the trained instructions and the labels, each read alone."""
        prompts = []
        for name, asked in questions:
            rows = tuple(self._rows[name][label] for label in asked.options)
            instructions = self._block(self.texts.wording(self._known[name].question)[0] or name, name)
            blocks = (*windows, instructions, *(self._labels[row] for row in rows))
            stops = list(accumulate(len(block.ids) for block in blocks))[len(windows) - 1 :]
            heading, *spans = map(range, stops, stops[1:])
            question = QuestionSpans(asked.type, heading, tuple(spans), labels=rows)
            prompts.append(Prompt(blocks, (range(stops[0]),), (question,)))
        return tuple(prompts)


class LabelHeadPredictor(HeadPredictor):
    head: LabelHead

    def read(self, prompts: Sequence[Prompt], features: Tensor) -> list[Reading]:
        """Adds to the head's logits the linear term of the state's mean first tap, at unit length."""
        found, readings = by_block(distinct_blocks(prompts), features), super().read(prompts, features)
        for prompt, reading in zip(prompts, readings, strict=True):
            state = torch.cat([found[block] for block in prompt.blocks])[: len(prompt.state[0]), 0].float()
            term = self.head.label_term(functional.normalize(state.sum(0), dim=0))
            reading.logits[0] += term[list(prompt.questions[0].labels)].cpu().numpy()
        return readings


def recognises(spec: Spec) -> bool:
    return bool(spec.head and spec.manifest and spec.manifest.questions and not spec.manifest.pooling)


def load(spec: Spec, engines: Engines) -> LabelHeadPredictor:
    assert spec.head and spec.manifest and spec.manifest.template
    template, known, shared = spec.manifest.template, spec.manifest.questions, engines.torch(spec).get(spec)
    labels = sum(len(one.question.options) for one in known.values())
    head = load_head(spec.head, shared.backbone, partial(LabelHead, labels=labels))
    texts = read_texts(template, shared.backbone, spec.tokenizer_folder)
    encoder = LabelHeadEncoder(template, texts, known, shared.backbone.max_positions)
    return LabelHeadPredictor(spec, shared, encoder, head, spec.manifest.wording())
