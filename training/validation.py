"""Measures a model in training on the held-out examples."""

from collections.abc import Sequence

import numpy as np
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
        targets = [np.array(target) for example in batch for target in example.targets]
        rows = question_logits(head, extract(batch), batch)
        for question, row, target in zip(questions, rows, targets, strict=True):
            observations.append(
                Observation(question.type, row.cpu().double().numpy()[None], int(target.argmax()), target)
            )
    return observations


def summarise(observations: Sequence[Observation]) -> str:
    parts = []
    for name in ("all", *QUESTION_TYPES):
        if hits := [seen.logits.argmax() == seen.gold for seen in observations if name in ("all", seen.type)]:
            parts.append(f"{name} {sum(hits) / len(hits):.1%} of {len(hits)}")
    return ", ".join(parts)
