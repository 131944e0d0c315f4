"""A record as tokens, with the probabilities to learn."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from schema_head.data.records import Record
from schema_head.protocol import Options, reading
from schema_head.render.blocks import Encoder, Prompt
from schema_head.training.data import targets


@dataclass(frozen=True)
class Example:
    prompts: tuple[Prompt, ...]
    targets: tuple[tuple[float, ...], ...]  # For each question of the prompts in turn, its options' probabilities.


def prompts_of(examples: Sequence[Example]) -> list[Prompt]:
    return [prompt for example in examples for prompt in example.prompts]


def make_example(record: Record, encoder: Encoder, rng: random.Random | None) -> Example:
    """Encodes a record's labelled questions. `rng` shuffles the options, so that their places teach nothing."""
    questions, wanted = {}, []
    for key, shares in targets(record).items():
        question = record.request.questions[key]
        if rng and question.named:
            entries = rng.sample(list(question.options.items()), len(question.options))
            question = question.model_copy(update={"criteria": dict(entries)})
        questions[key] = question
        wanted.append(tuple(shares.get(name, 0.0) for name in question.options))
    # A noul's options can only be rotated, and are shown unrotated unless the caller asks for more.
    turns = 2 if rng and rng.random() < 0.25 else 1
    options = Options(permutations=turns, read_all=False)  # One prompt for each question, however long the state.
    request = record.request.model_copy(update={"questions": questions, "options": options})
    with reading(record.place):
        return Example(encoder.encode(request).rotations[-1], tuple(wanted))
