"""Which records are trained on, in what order, and as what tokens."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.records import Record
from render.blocks import Encoder, Prompt
from render.errors import RequestError, SetupError
from render.prose import prose
from render.request import Options
from training.recipe import Holdout


@dataclass(frozen=True)
class Example:
    prompts: tuple[Prompt, ...]
    targets: tuple[tuple[float, ...], ...]  # For each question of the prompts in turn, its options' probabilities.


def mix(records: Sequence[Record], rng: random.Random) -> list[Record]:
    """Shuffle so that any prefix draws on each source by the square root of its size: variety beats volume."""
    by_source = defaultdict(list)
    for record in records:
        by_source[record.source].append(record)
    keyed = []
    for members in by_source.values():
        rng.shuffle(members)
        keyed += [((rank + rng.random()) / math.sqrt(len(members)), record) for rank, record in enumerate(members)]
    return [record for _, record in sorted(keyed, key=lambda pair: pair[0])]


def split(records: Sequence[Record], holdout: Holdout, rng: random.Random) -> tuple[list[Record], list[Record]]:
    """The training records and the held-out ones, each mixed. Records with one state stay on one side."""
    held = [record.source in holdout.sources for record in records]
    if all(held) or not any(held):
        texts = [prose(record.request.state) for record in records]
        states = sorted(set(texts))
        if len(states) < 2:
            raise SetupError("Training needs labelled records with at least two different states.")
        count = min(math.ceil(holdout.share * len(states)), holdout.records, len(states) - 1)
        chosen = set(rng.sample(states, count))
        held = [text in chosen for text in texts]
    kept, out = ([r for r, flag in zip(records, held, strict=True) if flag == side] for side in (False, True))
    return mix(kept, rng), mix(out, rng)[: holdout.records]


def make_example(record: Record, encoder: Encoder, rng: random.Random) -> Example:
    """Options are shuffled, so that the model cannot learn from their places."""
    questions, targets = {}, []
    for key, shares in ({key: {gold.name: 1.0} for key, gold in record.gold.items()} | record.soft).items():
        question = record.request.questions[key]
        if question.type == "choice":
            entries = rng.sample(list(question.criteria.items()), len(question.criteria))
            question = question.model_copy(update={"criteria": dict(entries)})
        questions[key] = question
        targets.append(tuple(shares.get(name, 0.0) for name in question.options))
    # A noul's options can only be rotated, and are shown unrotated unless the caller asks for more.
    turns = 2 if rng.random() < 0.25 else 1
    request = record.request.model_copy(update={"questions": questions, "options": Options(permutations=turns)})
    try:
        return Example(encoder.encode(request).rotations[-1], tuple(targets))
    except RequestError as error:
        raise SetupError(f"{record.place}: {error}") from None
