"""Measures a model in training on the held-out examples."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor

from schema_head.evaluation.calibration import Observation
from schema_head.model.head import SchemaHead
from schema_head.protocol import QUESTION_TYPES
from schema_head.training.examples import Example, prompts_of
from schema_head.training.fitting import question_logits

FEW_QUESTIONS = 100


@torch.no_grad()
def observe(
    head: SchemaHead, features: Callable[[slice], Tensor], examples: Sequence[Example], size: int, progress: Progress
) -> list[Observation]:
    """`features` gives those of a batch of `size` examples."""
    observations, task = [], progress.add_task("Held-out records", total=len(examples))
    for start in range(0, len(examples), size):
        batch = examples[part := slice(start, start + size)]
        questions = [question for prompt in prompts_of(batch) for question in prompt.questions]
        targets = [np.array(target) for example in batch for target in example.targets]
        for question, row, target in zip(questions, question_logits(head, features(part), batch), targets, strict=True):
            logits = row.cpu().double().numpy()[None]
            observations.append(Observation(question.type, logits, int(target.argmax()), target))
        progress.advance(task, len(batch))
    progress.remove_task(task)
    return observations


def _accuracy(observations: Sequence[Observation]) -> float:
    return float(np.mean([seen.logits.argmax() == seen.gold for seen in observations]))


def summarise(observations: Sequence[Observation]) -> str:
    by_type = {kind: own for kind in QUESTION_TYPES if (own := [seen for seen in observations if seen.type == kind])}
    parts = [f"{kind} {_accuracy(own):.1%} of {len(own)}" for kind, own in by_type.items()]
    return f"{_accuracy(observations):.1%} of {len(observations)}" + f" ({', '.join(parts)})" * (len(parts) > 1)


def verdict(results: Mapping[str, Sequence[Observation]]) -> list[str]:
    """Compares the first measurement with the last."""
    (when, first), *_ = results.items()
    *_, last = results.values()
    before, after, lines = _accuracy(first), _accuracy(last), []
    if len(results) > 1:
        lines.append(f"Held-out accuracy was {before:.1%} {when}, and is {after:.1%} now.")
        if after <= before:
            effect = "made things worse" if after < before else "did not help"
            lines.append(f"Training {effect} on these rows. Check the labels, or add rows.")
    if len(last) < FEW_QUESTIONS:
        lines.append(f"Only {len(last)} held-out questions stand behind these figures, so they are rough.")
    return lines
