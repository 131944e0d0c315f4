"""Turns the model-written tasks into records, each row under a wording drawn at random."""

import random
from collections.abc import Iterator
from typing import Any

from mixture import claims
from mixture.records import Json, noul, record, reversed_noul, without_gold
from mixture.tasks import UNLABELLED, Ask, TaskFile


def expand(source: str, content: TaskFile, rng: random.Random) -> Iterator[Json]:
    for task in content.task:
        for row in task.rows:
            texts, labels = row[: task.width], row[task.width :]
            state: Any = task.fixed | dict(zip(task.fields, texts, strict=True)) if task.fields else texts[0]
            if task.fields and rng.random() < 0.3:
                state = "\n".join(f"{name.replace('_', ' ').capitalize()}: {text}" for name, text in state.items())
            labelled = [(ask, label) for ask, label in zip(task.questions, labels, strict=True) if label != UNLABELLED]
            if questions := [question for ask, label in labelled for question in _asked(ask, label, rng)]:
                yield record(source, state, questions)
    for passage in content.passage:
        twins = [(noul(plain, label), noul(negated, not label)) for plain, negated, label in passage.facts]
        yield record(source, passage.text, [question for pair in twins for question in pair])
    yield from claims.written(source, content.source, rng)


def messages(content: TaskFile, rng: random.Random) -> Iterator[list[Json]]:
    """The records of each task whose states are single texts. No wording is reversed, so labels can be compared."""
    for task in content.task:
        if not task.fields and not any(UNLABELLED in row[1:] for row in task.rows):
            asks = [ask.model_copy(update={"opposites": [], "fallback": None}) for ask in task.questions]
            yield list(expand(task.name, TaskFile(task=[task.model_copy(update={"questions": asks})]), rng))


def _asked(ask: Ask, label: object, rng: random.Random) -> list[Json]:
    question: Json = {"type": ask.type, "instructions": rng.choice(ask.wordings), "label": label}
    if isinstance(ask.criteria, list):
        return [question | {"criteria": ask.criteria}]
    if ask.criteria:
        question["criteria"] = {name: text or None for name, text in ask.criteria.items()}
    if ask.fallback and label != ask.fallback and len(ask.criteria) > 2 and rng.random() < 0.25:
        return [without_gold(question, ask.fallback)]
    if ask.opposites and (draw := rng.random()) < 0.4:
        twin = reversed_noul(question, rng.choice(ask.opposites))
        return [question, twin] if draw < 0.1 else [twin]
    return [question]
