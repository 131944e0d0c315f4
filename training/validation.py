"""Measures a model in training on the held-out examples."""

from collections.abc import Sequence

import torch
from rich.progress import Progress

from evaluation.calibration import Observation
from model.head import SchemaHead
from render.request import QUESTION_TYPES
from training.examples import Example
from training.features import PREFILL_EXAMPLES, Extractor, prompts_of
from training.fitting import question_logits


@torch.no_grad()
def observe(head: SchemaHead, extract: Extractor, examples: Sequence[Example], progress: Progress) -> list[Observation]:
    observations = []
    for start in progress.track(range(0, len(examples), PREFILL_EXAMPLES), description="Held-out records"):
        batch = examples[start : start + PREFILL_EXAMPLES]
        questions = [question for prompt in prompts_of(batch) for question in prompt.questions]
        gold = [index for example in batch for index in example.gold]
        for question, logits, right in zip(questions, question_logits(head, extract(batch), batch), gold, strict=True):
            observations.append(Observation(question.type, logits.cpu().double().numpy()[None], right))
    return observations


def summarise(observations: Sequence[Observation]) -> str:
    parts = []
    for name in ("all", *QUESTION_TYPES):
        if hits := [seen.logits.argmax() == seen.gold for seen in observations if name in ("all", seen.type)]:
            parts.append(f"{name} {sum(hits) / len(hits):.1%} of {len(hits)}")
    return ", ".join(parts)
