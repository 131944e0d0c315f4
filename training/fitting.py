"""The optimisation loop that both stages run."""

import math
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor, nn

from model.files import read_tensors
from model.head import SchemaHead
from model.nodes import index_nodes
from render.errors import SetupError
from training.examples import Example
from training.features import prompts_of
from training.recipe import Stage
from training.workspace import save_whole

CHECKPOINT_SECONDS = 30.0
WARMUP_SHARE = 0.06
MAX_GRADIENT_NORM = 1.0


def question_logits(head: SchemaHead, features: Tensor, examples: Sequence[Example]) -> tuple[Tensor, ...]:
    prompts, device = prompts_of(examples), head.tap_gain.device
    logits: Tensor = head(features.to(device), index_nodes(prompts, device))
    return tuple(logits.split([len(question.options) for prompt in prompts for question in prompt.questions]))


def mean_loss(head: SchemaHead, features: Tensor, examples: Sequence[Example]) -> Tensor:
    rows = question_logits(head, features, examples)
    logs = torch.cat([row.log_softmax(0) for row in rows])
    shares = [share for example in examples for target in example.targets for share in target]
    return -(logs @ logs.new_tensor(shares)) / len(rows)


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
) -> None:
    """AdamW over groups of (parameters, peak rate). Going on from a checkpoint gives an unbroken run's weights."""
    parameters = [parameter for members, _ in groups for parameter in members]
    optimizer = torch.optim.AdamW([{"params": members} for members, _ in groups], betas=(0.9, 0.98), fused=True)
    done = _restore(checkpoint, parameters, optimizer) if checkpoint.exists() else 0
    task = progress.add_task(title, total=len(batches), completed=done)
    saved_at = time.monotonic()
    recent: deque[float] = deque(maxlen=50)
    for step in range(done, len(batches)):
        for group, (_, peak) in zip(optimizer.param_groups, groups, strict=True):
            group["lr"] = peak * _one_cycle(step, len(batches))
        optimizer.zero_grad()
        loss = loss_of(batches[step])
        torch.autograd.backward(loss)
        if not nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM).isfinite():
            raise SetupError(f"{title}: the gradient is not finite at step {step + 1}. Lower the recipe's rates.")
        optimizer.step()
        recent.append(loss.item())
        progress.update(task, completed=step + 1, description=f"{title}, loss {sum(recent) / len(recent):.3f}")
        if step + 1 == len(batches) or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
            _save(checkpoint, step + 1, parameters, optimizer)
            saved_at = time.monotonic()


def _one_cycle(step: int, steps: int) -> float:
    warmup = math.ceil(WARMUP_SHARE * steps)
    return (step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup)


def _save(path: Path, step: int, parameters: Sequence[nn.Parameter], optimizer: torch.optim.Optimizer) -> None:
    tensors = {"step": torch.tensor(step)}
    for index, parameter in enumerate(parameters):
        tensors[f"weight.{index}"] = parameter.detach()
        tensors |= {f"state.{index}.{name}": value for name, value in optimizer.state[parameter].items()}
    save_whole(tensors, path)


@torch.no_grad()
def _restore(path: Path, parameters: Sequence[nn.Parameter], optimizer: torch.optim.Optimizer) -> int:
    tensors = read_tensors(path)
    for key, value in tensors.items():
        match key.split("."):
            case ["weight", index]:
                parameters[int(index)].copy_(value)
            case ["state", index, name]:
                parameter = parameters[int(index)]
                optimizer.state[parameter][name] = value.to(parameter.device, copy=True)
    return int(tensors["step"])
