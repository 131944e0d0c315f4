"""Aligns a grader with a team's labels: trains on the requests that it makes, and measures its verdicts."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from rich.progress import Progress

from schema_head.data.labels import read_gold
from schema_head.data.records import Record
from schema_head.data.tables import Reading
from schema_head.evaluation import cut_off
from schema_head.evaluation.grading import ROWS_AT_ONCE, Grading
from schema_head.evaluation.thresholds import RISK, binomial_tail
from schema_head.grading.base import Asking, Lesson, together
from schema_head.model.runtime import free_memory
from schema_head.model.trained_states import state_hash
from schema_head.protocol import RequestError, SetupError, parse_request
from schema_head.scoring.loading import load_scorer
from schema_head.scoring.outcomes import Answerer, Reply
from schema_head.training.data import Data
from schema_head.training.recipe import Continued, Recipe
from schema_head.training.run import train
from schema_head.training.sampling import split
from schema_head.training.workspace import check_new

FEW_ROWS = 100  # With no more labels, a cut-off may do more than training, so one is tried.
TRAINED, HELD = "the grader's requests", "its requests about other rows"

T = TypeVar("T")
Shares = dict[str, float]  # A verdict's probabilities, by option.


def align(grading: Grading, recipe: Recipe, data: Data, output: Path, device: str, progress: Progress) -> list[str]:
    assert isinstance(recipe, Continued)
    ((name, grader),) = grading.graders.items()
    rows = _Rows(grading, progress)
    states = [state_hash(dict(rows.fields(record))) for record in data.records]
    kept, held = split(data.records, recipe.holdout, random.Random(recipe.seed), states)

    check_new(output)  # Before minutes are spent in vain.
    began = time.monotonic()
    answerer = load_scorer(model=recipe.start, adapter=recipe.adapter, device=device)[0].outcomes
    records = [*rows.lessons(kept, TRAINED, answerer), *rows.lessons(held, HELD, answerer)]
    if {record.source for record in records} != {TRAINED, HELD}:
        raise SetupError(f"{name} asks a model about too few of these rows to train on some and test on others.")
    if idle := len(data.records) - len({record.place for record in records}):
        progress.console.print(f"{idle} of the labelled rows teach nothing, since {name} decides them without a model.")
    tried = [*held, *kept] if len(data.records) <= FEW_ROWS and grader.can_pass else held
    taught = time.monotonic()
    before = rows.verdicts(tried, answerer)
    # Grading again takes twice as long, since a model of the user's own runs in float32.
    seconds = time.monotonic() - began + 2 * (time.monotonic() - taught) * len(held) / len(tried)
    del answerer
    free_memory()

    def judge(folder: Path) -> list[str]:
        after = rows.verdicts(held, load_scorer(model=folder, device=device)[0].outcomes)
        lines = list(_compared(name, recipe.start, rows.right(held, before[: len(held)]), rows.right(held, after)))
        if tried is not held:
            labels = [record.gold[grader.key].name == "true" for record in tried]
            found = cut_off.suggest([shares["true"] for shares in before], labels)
            lines += [f"With {recipe.start} as it is, {cut_off.advice(name, found)}"] if found else []
        return lines

    holdout = recipe.holdout.model_copy(update={"sources": [HELD]})
    lessons, plan = Data(records, [], [], Reading()), recipe.model_copy(update={"holdout": holdout})
    return train(plan, lessons, output, device, progress, judge=judge, other_seconds=seconds)


class _Rows:
    """Runs the grader on a table's labelled rows."""

    def __init__(self, grading: Grading, progress: Progress) -> None:
        (self._grader,) = grading.graders.values()
        self._row, self._progress = grading.row, progress

    def fields(self, record: Record) -> Any:
        return self._row(self._grader, record.request.state)

    def lessons(self, records: Sequence[Record], source: str, answerer: Answerer) -> Iterator[Record]:
        def teach(record: Record) -> Asking[list[Lesson]]:
            return self._grader.teach(self.fields(record), record.gold[self._grader.key].name)

        for record, lessons in zip(records, self._each("Finding the requests", teach, records, answerer), strict=True):
            for body, labels in lessons:
                request = parse_request(body)
                read = {key: read_gold(key, request.questions[key], label, key) for key, label in labels.items()}
                gold = {key: one for key, one in read.items() if one}
                yield replace(record, body=body, request=request, gold=gold, source=source)

    def verdicts(self, records: Sequence[Record], answerer: Answerer) -> list[Shares]:
        key, question = self._grader.key, records[0].request.questions[self._grader.key]
        results = self._each("Grading", lambda record: self._grader.grade(self.fields(record)), records, answerer)
        replies = (Reply({"answers": {key: self._grader.answer(result)}}, 0.0) for result in results)
        shares = partial(Reply.distribution, key=key, question=question, names=question.metric_keys)
        return [dict(zip(question.metric_keys, shares(reply), strict=True)) for reply in replies]

    def right(self, records: Sequence[Record], verdicts: Sequence[Shares]) -> list[bool]:
        labels = (record.gold[self._grader.key].name for record in records)
        return [max(shares, key=shares.__getitem__) == label for shares, label in zip(verdicts, labels, strict=True)]

    def _each(
        self, title: str, start: Callable[[Record], Asking[T]], records: Sequence[Record], answerer: Answerer
    ) -> list[T]:
        task, found = self._progress.add_task(title, total=len(records)), {}
        for first in range(0, len(records), ROWS_AT_ONCE):
            chunk = records[first : first + ROWS_AT_ONCE]
            for at, value, _ in together(list(map(start, chunk)), answerer, {}):
                if isinstance(value, RequestError):
                    raise SetupError(f"{chunk[at].place}: {value.message}")
                found[first + at] = value
                self._progress.advance(task)
        self._progress.remove_task(task)
        return [found[at] for at in range(len(records))]


def _compared(name: str, start: str, before: Sequence[bool], after: Sequence[bool]) -> Iterator[str]:
    pairs = list(zip(before, after, strict=True))
    won, lost = pairs.count((False, True)), pairs.count((True, False))
    yield f"Of {len(pairs)} held-out labels, {name} agreed with {sum(before)} before, and with {sum(after)} now."
    if won <= lost:
        yield f"This model is {'worse' if lost > won else 'no better'} on these rows. Keep {start}, or label more rows."
    elif binomial_tail(lost, won + lost, 0.5) > RISK:
        yield f"It mends {won} and breaks {lost}, which may be luck. Compare the two models on other labelled rows."
    else:
        yield f"It mends {won} and breaks {lost}, which is beyond chance."
