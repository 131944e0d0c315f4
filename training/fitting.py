"""The optimisation loop of every stage, with its checkpoints, and a schema head's loss."""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor, nn

from schema_head.model.head import SchemaHead
from schema_head.model.nodes import index_nodes
from schema_head.model.tensors import read_tensors
from schema_head.protocol import SetupError
from schema_head.training.examples import Example, prompts_of
from schema_head.training.recipe import Stage
from schema_head.training.workspace import save_whole

CHECKPOINT_SECONDS = 30.0
WARMUP_SHARE = 0.06
MAX_GRADIENT_NORM = 1.0
CHECKS = 6  # Of the held-out loss, evenly spaced over a stage that stops early.


@dataclass(frozen=True)
class Watch:
    loss: Callable[[int], float]  # Of the present weights, which are those of the given step.
    patience: int  # Checks without a new best, after which the stage stops.


@dataclass
class _State:
    step: int = 0
    best_step: int = 0
    losses: list[float] = field(default_factory=list)
    best: list[Tensor] = field(default_factory=list)

    def check(self, loss: float, parameters: Sequence[nn.Parameter]) -> None:
        if loss < min(self.losses, default=math.inf):
            self.best_step, self.best = self.step, [parameter.detach().clone() for parameter in parameters]
        self.losses.append(loss)

    def tired(self, patience: int) -> bool:
        return len(self.losses) - 1 - self.losses.index(min(self.losses)) >= patience


def question_logits(head: SchemaHead, features: Tensor, examples: Sequence[Example]) -> tuple[Tensor, ...]:
    prompts, device = prompts_of(examples), head.tap_gain.device
    logits: Tensor = head(features.to(device), index_nodes(prompts, device))
    return tuple(logits.split([len(question.options) for prompt in prompts for question in prompt.questions]))


def mean_loss(head: SchemaHead, features: Tensor, examples: Sequence[Example], margin: float = 0.0) -> Tensor:
    rows = question_logits(head, features, examples)
    shares = rows[0].new_tensor([share for example in examples for target in example.targets for share in target])
    # A soft label is the distribution to learn, and gets no margin.
    margins = (margin * (shares == 1)).split([len(row) for row in rows])
    logs = torch.cat([(row - own).log_softmax(0) for row, own in zip(rows, margins, strict=True)])
    return -(logs @ shares) / len(rows)


def plan_batches(count: int, stage: Stage, rng: random.Random) -> list[list[int]]:
    batches = []
    for _ in range(stage.passes):
        order = rng.sample(range(count), count)
        batches += [order[start : start + stage.batch_records] for start in range(0, count, stage.batch_records)]
    return batches


def fit(
    title: str,
    groups: Sequence[tuple[Sequence[nn.Parameter], float]],
    batches: Sequence[list[int]],
    loss_of: Callable[[list[int]], Tensor],
    checkpoint: Path,
    progress: Progress,
    watch: Watch | None = None,
) -> int:
    """Runs AdamW on groups of (parameters, peak rate). Resuming from `checkpoint` gives an unbroken run's weights.

    Returns the step whose weights are kept: the last, or under `watch` the best, which may be 0.
    """
    parameters = [parameter for members, _ in groups for parameter in members]
    optimizer = torch.optim.AdamW([{"params": members} for members, _ in groups], betas=(0.9, 0.98), fused=True)
    state = _restore(checkpoint, parameters, optimizer) if checkpoint.exists() else _State()
    end = len(batches)
    checks = {math.ceil(end * number / CHECKS) for number in range(1, CHECKS + 1)}
    task = progress.add_task(title, total=end, completed=state.step)
    if watch and not state.losses:
        state.check(watch.loss(state.step), parameters)
    saved_at = time.monotonic()
    recent: deque[float] = deque(maxlen=50)
    while state.step < end and not (watch and state.tired(watch.patience)):
        for group, (_, peak) in zip(optimizer.param_groups, groups, strict=True):
            group["lr"] = peak * _one_cycle(state.step, len(batches))
        optimizer.zero_grad()
        loss = loss_of(batches[state.step])
        torch.autograd.backward(loss)
        state.step += 1
        if not nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM).isfinite():
            raise SetupError(f"{title}: the gradient is not finite at step {state.step}. Lower the recipe's rates.")
        optimizer.step()
        recent.append(loss.item())
        progress.update(task, completed=state.step, description=f"{title}, loss {sum(recent) / len(recent):.3f}")
        if watch and state.step in checks:
            state.check(watch.loss(state.step), parameters)
        if state.step in checks or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            _save(checkpoint, state, parameters, optimizer)
            saved_at = time.monotonic()
    if not watch:
        return state.step
    for parameter, best in zip(parameters, state.best, strict=True):
        parameter.data.copy_(best)
    return state.best_step


def _one_cycle(step: int, steps: int) -> float:
    warmup = math.ceil(WARMUP_SHARE * steps)
    return (step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup)


def _save(path: Path, state: _State, parameters: Sequence[nn.Parameter], optimizer: torch.optim.Optimizer) -> None:
    tensors = {
        "steps": torch.tensor([state.step, state.best_step]),
        "losses": torch.tensor(state.losses, dtype=torch.float64),
        **{f"best.{index}": weight for index, weight in enumerate(state.best)},
    }
    for index, parameter in enumerate(parameters):
        tensors[f"weight.{index}"] = parameter.detach()
        tensors |= {f"state.{index}.{name}": value for name, value in optimizer.state[parameter].items()}
    save_whole(tensors, path)


@torch.no_grad()
def _restore(path: Path, parameters: Sequence[nn.Parameter], optimizer: torch.optim.Optimizer) -> _State:
    tensors = read_tensors(path)
    for key, value in tensors.items():
        match key.split("."):
            case ["weight", index]:
                parameters[int(index)].copy_(value)
            case ["state", index, name]:
                parameter = parameters[int(index)]
                optimizer.state[parameter][name] = value.to(parameter.device, copy=True)
    step, best_step = tensors["steps"].tolist()
    best = [tensors[key].clone() for index in range(len(parameters)) if (key := f"best.{index}") in tensors]
    return _State(step, best_step, tensors["losses"].tolist(), best)
