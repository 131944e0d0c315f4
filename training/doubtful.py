"""Picks the rows that most deserve a person's attention. Probabilities are [rows, questions, labels]."""

import torch
from torch import Tensor

SHORTLIST = 3  # Times as many rows as are wanted, the most unsure, among which varied ones are picked.


def worth_labelling(probabilities: Tensor, unlabelled: Tensor, vectors: Tensor, count: int) -> list[int]:
    """Picks varied rows whose two best labels are close. `unlabelled` is a mask of [rows, questions]."""
    first, second = torch.nn.functional.pad(probabilities, (0, 1)).topk(2, dim=2).values.unbind(2)
    doubt = ((1 - first + second) * unlabelled).amax(1)
    shortlist = doubt.argsort(descending=True, stable=True)[: SHORTLIST * count]
    vectors, doubt = vectors[shortlist], doubt[shortlist]
    novelty, chosen = torch.ones_like(doubt), list[int]()
    for _ in range(min(count, len(shortlist))):
        chosen.append(pick := int((doubt * novelty).index_fill(0, shortlist.new_tensor(chosen), -1).argmax()))
        novelty = novelty.minimum((1 - vectors @ vectors[pick]).clamp(min=0))
    return [int(shortlist[pick]) for pick in chosen]


def suspects(probabilities: Tensor, labels: Tensor) -> list[int]:
    """The rows whose given label is not the likeliest, the least likely first. `labels` is 1 at each given label."""
    given = (probabilities * labels).sum(2)
    disputed = (labels.sum(2) > 0) & (given < probabilities.amax(2))
    chance = given.masked_fill(~disputed, 1).amin(1)
    return [int(row) for row in chance.argsort(stable=True)[: int(disputed.any(1).sum())]]
