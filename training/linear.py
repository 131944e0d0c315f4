"""The linear term of a fixed-label model: logistic regression on the frozen encoder's mean embeddings."""

from collections.abc import Sequence

import torch
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional

from schema_head.model.label_head import LabelHead, embed
from schema_head.render.blocks import Block
from schema_head.training.examples import Example, prompts_of
from schema_head.training.features import Extractor

PREFILL_TEXTS = 64
ITERATIONS = 300
SIMILARITY_SCALE = 20.0  # Sentence encoders are trained with their cosines multiplied by this.


@torch.no_grad()
def embeddings(texts: Sequence[Sequence[Block]], extract: Extractor, progress: Progress) -> Tensor:
    """One for each text, which is given as its windows."""
    parts = []
    for start in progress.track(range(0, len(texts), PREFILL_TEXTS), description="Embeddings"):
        batch = texts[start : start + PREFILL_TEXTS]
        features = extract.blocks([block for text in batch for block in text])
        lengths = torch.tensor([sum(len(block.ids) for block in text) for text in batch], device=features.device)
        parts.append(embed(features, torch.repeat_interleave(lengths)))
    return torch.cat(parts)


def windows_of(example: Example) -> list[Block]:
    return [block for block in example.prompts[0].blocks if not block.constant]


def label_texts(examples: Sequence[Example]) -> tuple[list[list[Block]], list[list[int]]]:
    """The text of each row of the linear term, and each question's rows."""
    texts: dict[int, Block] = {}
    groups = set()
    for prompt in prompts_of(examples):
        if (rows := tuple(sorted(labels := prompt.questions[0].labels))) not in groups:
            groups.add(rows)
            texts |= dict(zip(labels, prompt.blocks[-len(rows) :], strict=True))
    return [[texts[row]] for row in range(len(texts))], sorted(map(list, groups))


@torch.no_grad()
def start_from_names(head: LabelHead, names: Tensor) -> None:
    """What the encoder knows before any training: how near a state is to each label's own text."""
    head.label_term.weight.copy_(SIMILARITY_SCALE * names)
    head.label_term.bias.zero_()


def fit_linear(
    head: LabelHead, states: Tensor, examples: Sequence[Example], names: Tensor, groups: Sequence[list[int]], c: float
) -> None:
    """Each label's own text counts as one more row, which helps where rows are few."""
    shares = torch.zeros(len(examples), len(names))
    for row, example in zip(shares, examples, strict=True):
        for prompt, target in zip(example.prompts, example.targets, strict=True):
            row[list(prompt.questions[0].labels)] = torch.tensor(target)
    inputs, shares = torch.cat([states, names]), torch.cat([shares, torch.eye(len(names))]).to(states.device)
    weight = inputs.new_zeros(head.label_term.weight.shape, requires_grad=True)
    bias = inputs.new_zeros(len(names), requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        logits = functional.linear(inputs, weight, bias)
        total = weight.square().sum() / (2 * c)
        for rows in groups:
            total = total - (logits[:, rows].log_softmax(1) * shares[:, rows]).sum()
        torch.autograd.backward(mean := total / len(inputs))
        return mean

    optimizer.step(loss)
    head.label_term.load_state_dict({"weight": weight, "bias": bias})
