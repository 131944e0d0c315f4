"""Trains a fixed-label model: first without the held-out rows, to measure it, and then with them."""

import math
import random
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice

import torch
from torch import Tensor

from schema_head.model.runtime import now
from schema_head.model.trained_states import state_hash
from schema_head.training import pace, review
from schema_head.training.course import Run, Trained
from schema_head.training.fitting import Watch, fit
from schema_head.training.label_learner import make_label_learner
from schema_head.training.label_table import LabelTable
from schema_head.training.language import check_vocabulary, is_multilingual, language_notice
from schema_head.training.lora import rate_groups
from schema_head.training.recipe import FixedLabels, Holdout
from schema_head.training.sampling import split
from schema_head.training.translations import join_translations
from schema_head.training.tuning import Objective, choose_objective, one_pass
from schema_head.training.validation import BEFORE

NOTE = "The model then learned from all rows, the held-out ones too."
SIMILARITY_SCALE = 20.0  # Sentence encoders are trained with their cosines multiplied by this.
PROBE_BATCHES = 3
FEWEST_GROUPS = 10  # Of translations, for a split among them.


@dataclass(frozen=True)
class _Sides:
    """The table's records, by their row, on either side of the split."""

    kept: list[int]
    out: list[int]
    held: list[int]  # Those of `out` that are scored.
    groups: list[str]  # For each record, a name that it shares with its duplicates and translations.


def learn_labels(recipe: FixedLabels, run: Run) -> Trained:
    data, results, rng = run.data, run.results, random.Random(recipe.seed)
    learner = make_label_learner(recipe, data.questions, data.reading.tags, run.device, run.say)
    check_vocabulary(data.records, learner.encoder.texts)
    if notice := language_notice([*data.records, *data.unlabelled], learner.encoder.tokenizer):
        run.say(notice)
    candidates = review.candidates(data)
    texts = [learner.windows(row.record) for row in candidates]  # One that is too long stops the run before it trains.
    table = LabelTable(learner, [*run.pool, *run.out], run.progress)
    sides, regression = _sides(table, recipe.holdout, run, rng), table.regression

    table.set_linear(SIMILARITY_SCALE * regression.names, regression.names.new_zeros(table.labels.count))
    results.add(BEFORE, table.observe(sides.held))
    c = recipe.linear.c or regression.choose_c(sides.kept, sides.groups, run.progress)
    (unseen,) = regression.unseen_logits(sides.groups, [c], run.progress)
    table.fit(sides.kept, c)
    results.add("after the linear stage", table.observe(sides.held))
    table.draw_lines(sides.held)

    objective = recipe.lora and choose_objective(recipe, recipe.lora, table, len(sides.out))
    if objective and _Tuner(objective, table, sides, rng, run).tune(recipe.minutes, len(texts)):
        encoder = f"tuned {objective.name}"
    else:
        encoder, learner.adapter = "left as it was", None
        table.fit(table.record_rows, c)

    lists = [review.label_next(data, table, candidates, texts, results.temperatures)] if candidates else []
    lists.append(review.suspect_labels(data, table, unseen))
    stages = f"The linear stage took c = {c:g}, the inverse of its weight penalty. The encoder was {encoder}."
    held, notes = [table.records[row] for row in sides.held], [stages, NOTE, *filter(None, [notice])]
    return Trained(learner.save, table.records, held, notes, [one for one in lists if one.rows])


def _sides(table: LabelTable, holdout: Holdout, run: Run, rng: random.Random) -> _Sides:
    """The run's split, or one that keeps translations together, which are known only once the rows are read."""
    records, sides = table.records, (run.pool, run.out)
    groups = [state_hash(record.request.state) for record in records]
    if is_multilingual(table.learner.encoder.tokenizer):
        joined = join_translations(groups, table.regression.vectors, table.texts[: len(records)])
        if len(set(joined)) >= FEWEST_GROUPS:
            groups = joined
            if not run.taught:  # With a teacher, the split is by who labelled a row.
                sides = split(records, holdout, rng, groups)
    row_of = {id(record): row for row, record in enumerate(records)}
    kept, out = ([row_of[id(record)] for record in side] for side in sides)
    return _Sides(kept, out, out[: holdout.records], groups)


@dataclass(frozen=True)
class _Tuner:
    """Tunes the encoder's adapter in two stages: one that is measured, and a closing one on all rows."""

    objective: Objective
    table: LabelTable
    sides: _Sides
    rng: random.Random
    run: Run

    def tune(self, minutes: float | None, unread: int) -> bool:
        """Returns whether the tuning is kept. It leaves time to read `unread` more texts.

        Tuning nearly always helps, and held-out rows are few. So it is undone only if it does clear harm.
        """
        objective, table, sides, run = self.objective, self.table, self.sides, self.run
        stage, plan = objective.stage, partial(self._plan, minutes, unread)
        if not (steps := pace.remembered(run.work, plan, minutes, run.progress).lora_steps):
            return False
        changing = [table.vectors, *(part for group, _ in self._groups(1) for part in group)]
        untuned, losses = [part.detach().clone() for part in changing], table.losses(sides.held)
        watch = Watch(lambda _: float(self._held_losses().mean()), stage.patience) if stage.patience else None
        self._fit("Encoder", sides.kept, steps, 1, watch)
        harm = self._held_losses() - losses
        if harmed := bool(harm.mean() > harm.std(correction=0) / math.sqrt(len(harm))):
            run.say("Tuning the encoder did harm on the held-out rows, and was undone.")
        else:
            run.results.add("after tuning the encoder", table.observe(sides.held))
            table.draw_lines(sides.held)
        if harmed or objective.closes_anew:
            for part, start in zip(changing, untuned, strict=True):
                part.data.copy_(start)
        if not harmed:
            steps = math.ceil(objective.closing_steps * steps)
            rows = [*sides.out, *sides.kept][: steps * stage.batch_records]
            self._fit("All rows", rows, steps, objective.closing_rate)
            self._catch_up(table.record_rows)
        return not harmed

    def _plan(self, minutes: float | None, unread: int) -> pace.Schedule:
        """Times a few steps, and finds how many fit into the minutes."""
        objective, kept, device = self.objective, self.sides.kept, self.run.device
        batches = list(one_pass(objective, kept, random.Random(0)))
        began = now(device)
        for batch in (probes := batches[:PROBE_BATCHES]):
            torch.autograd.backward(self._loss(batch))
        step = (1 + objective.closing_steps) * (now(device) - began) / len(probes)
        reads = 2 * len(objective.rows_to_read(kept)) + len(self.sides.held) + unread
        fixed = self.run.seconds + reads * self.table.read_seconds
        return pace.plan_steps(objective.stage.passes * len(batches), step, fixed, minutes)

    def _groups(self, scale: float) -> list[tuple[list[torch.nn.Parameter], float]]:
        learner, stage = self.table.learner, self.objective.stage
        groups = rate_groups(learner.extract.backbone.module, stage)
        groups.append((list(learner.term.linear.parameters()), stage.head_rate))
        return [(members, scale * rate) for members, rate in groups]

    def _loss(self, rows: list[int]) -> Tensor:
        return self.objective.loss(self.table.learner.vectors([self.table.texts[row] for row in rows]), rows)

    def _fit(self, title: str, rows: list[int], steps: int, scale: float, watch: Watch | None = None) -> None:
        passes = (one_pass(self.objective, rows, self.rng) for _ in count())
        batches, saved = list(islice(chain.from_iterable(passes), steps)), self.run.work / f"{title}.safetensors"
        fit(title, self._groups(scale), batches, self._loss, saved, self.run.progress, watch)
        for name, part in self.table.learner.extract.backbone.module.named_parameters():
            if ".lora_B." in name:
                part.data *= self.objective.kept_change

    def _catch_up(self, rows: list[int]) -> None:
        """Fits the label term on these rows, as the encoder reads them now."""
        needed = self.objective.rows_to_read(rows)
        self.table.read([*needed, *self.table.name_rows])
        self.table.fit(needed, self.objective.c)

    def _held_losses(self) -> Tensor:
        self._catch_up(self.sides.kept)
        self.table.read(self.sides.held)
        return self.table.losses(self.sides.held)
