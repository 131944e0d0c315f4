"""Which records are held out, and in what order the rest are drawn."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from schema_head.data.records import Record
from schema_head.model.trained_states import state_hash
from schema_head.protocol import SetupError
from schema_head.training.data import targets
from schema_head.training.recipe import Holdout


def mix(records: Sequence[Record], rng: random.Random) -> list[Record]:
    """Shuffles so that any prefix draws on each source by the square root of its size, which favours variety."""
    by_source = defaultdict(list)
    for record in records:
        by_source[record.source].append(record)
    keyed = []
    for members in by_source.values():
        rng.shuffle(members)
        keyed += [((rank + rng.random()) / math.sqrt(len(members)), record) for rank, record in enumerate(members)]
    return [record for _, record in sorted(keyed, key=lambda pair: pair[0])]


def split(
    records: Sequence[Record], holdout: Holdout, rng: random.Random, states: Sequence[str] = ()
) -> tuple[list[Record], list[Record]]:
    """The training records and the held-out ones, each mixed. Those whose `states` are equal stay on one side."""
    held = [record.source in holdout.sources for record in records]
    if all(held) or not any(held):
        states = states or [state_hash(record.request.state) for record in records]
        chosen = _stratified(records, states, holdout, rng)
        held = [state in chosen for state in states]
    kept, out = ([r for r, flag in zip(records, held, strict=True) if flag == side] for side in (False, True))
    return mix(kept, rng), mix(out, rng)


def _stratified(records: Sequence[Record], states: Sequence[str], holdout: Holdout, rng: random.Random) -> set[str]:
    """Picks the states to hold out: every n-th in the order of their labels, so that each label has its share."""
    labels: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for state, record in zip(states, records, strict=True):
        labels[state] |= {(key, max(shares, key=shares.__getitem__)) for key, shares in targets(record).items()}
    if len(labels) < 2:
        raise SetupError("Training needs labelled records with at least two different states.")
    ordered = sorted(rng.sample(list(labels), len(labels)), key=lambda state: sorted(labels[state]))
    count = min(math.ceil(holdout.share * len(ordered)), holdout.records, len(ordered) - 1)
    spaced = [ordered[int((n + 0.5) * len(ordered) / count)] for n in range(count)]
    # A label's last state stays in training, unless labels are so many that nothing would be held out.
    left, chosen = Counter(label for own in labels.values() for label in own), set()
    for state in spaced:
        if all(left[label] > 1 for label in labels[state]):
            left.subtract(labels[state])
            chosen.add(state)
    return chosen if 2 * len(chosen) >= count else set(spaced)
