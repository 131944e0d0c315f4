"""Trains a fixed-label model: first without the held-out rows, to measure it, and then with them."""

import math
import random
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

import torch
from rich.progress import Progress
from torch import Tensor
from torch.nn import functional

from schema_head.data.records import Record
from schema_head.evaluation.calibration import Observation
from schema_head.model.runtime import now
from schema_head.model.trained_states import state_hash
from schema_head.training import pace
from schema_head.training.data import targets
from schema_head.training.fitting import Watch, fit
from schema_head.training.label_learner import LabelLearner
from schema_head.training.language import is_multilingual
from schema_head.training.linear import Labels, Regression
from schema_head.training.lora import rate_groups
from schema_head.training.recipe import FixedLabels, LoraStage
from schema_head.training.sampling import split
from schema_head.training.translations import join_translations
from schema_head.training.tuning import ByContrast, choose_objective, one_pass
from schema_head.training.validation import BEFORE, Results
from schema_head.training.workspace import SCHEDULE_FILE

NOTE = "The model then learned from all rows, the held-out ones too."
SIMILARITY_SCALE = 20.0  # Sentence encoders are trained with their cosines multiplied by this.
FLAGGED_SHARE = 0.05  # Of held-out rows, which fall outside the line of scope.
LEAST_LINE = 0.01
CENTRE_ROWS, LEAST_CENTRE_ROWS = 1500, 15  # In all, and for each label.
CLOSING_STEPS, CLOSING_RATE = 1 / 3, 0.5  # Of the stage that was measured, for the one on all rows.
PROBE_BATCHES = 3
FEWEST_GROUPS = 10  # Of translations, for a split among them.
# Contrast blurs labels that are alike. Half of its change, and a light penalty afterwards, keep them apart.
CONTRAST_KEPT, CONTRAST_C = 0.5, 100.0


class LabelCourse:
    def __init__(
        self,
        recipe: FixedLabels,
        learner: LabelLearner,
        pool: Sequence[Record],
        out: Sequence[Record],
        work: Path,
        progress: Progress,
    ) -> None:
        self._recipe, self._learner, self._work, self._progress = recipe, learner, work, progress
        self._rng, self.records = random.Random(recipe.seed), [*pool, *out]
        self._kept, self._out = list(range(len(pool))), list(range(len(pool), len(self.records)))
        self.labels = Labels(learner.manifest.questions, learner.term.centres.device)
        self._shares = self.labels.shares(self.records)
        self._texts = [*map(learner.windows, self.records), *learner.encoder.label_texts()]
        self._objective = choose_objective(recipe, self.labels, self._shares, learner.term.linear)
        self._vectors = learner.term.centres.new_zeros(len(self._texts), learner.term.centres.shape[1])
        self._c = 0.0

    @property
    def _held(self) -> list[int]:
        return self._out[: self._recipe.holdout.records]

    @property
    def held(self) -> list[Record]:
        return [self.records[row] for row in self._held]

    def _split_again(self, states: Sequence[str]) -> None:
        row = {id(record): row for row, record in enumerate(self.records)}
        sides = split(self.records, self._recipe.holdout, self._rng, states)
        self._kept, self._out = ([row[id(record)] for record in side] for side in sides)

    def run(self, results: Results, started: float, still_to_read: int, *, taught: bool) -> Tensor:
        """Returns each record's logits from a linear term that never saw it. The plan leaves time for more texts."""
        everything, began = range(len(self.records)), time.monotonic()
        self._read(everything)
        read_seconds = (time.monotonic() - began) / len(self._texts)
        regression, states = self._regression(), [state_hash(record.request.state) for record in self.records]
        if is_multilingual(self._learner.encoder.tokenizer):
            joined = join_translations(states, regression.vectors, self._texts[: len(states)])
            if len(set(joined)) >= FEWEST_GROUPS:
                states = joined
                if not taught:  # Then the split is by who labelled a row.
                    self._split_again(states)
        self._set_linear(SIMILARITY_SCALE * regression.names, regression.names.new_zeros(self.labels.count))
        results.add(BEFORE, self._observe())
        self._c = self._recipe.linear.c or regression.choose_c(self._kept, states, self._progress)
        (unseen,) = regression.unseen_logits(regression.folds(states), [self._c], self._progress)
        self._settle(self._kept, self._c)
        results.add("after the linear stage", self._observe())
        self._draw_lines()

        if not ((stage := self._recipe.lora) and self._tune(stage, results, started, read_seconds, still_to_read)):
            self._learner.adapter = None
            self._settle(everything, self._c)
        return self.labels.calibrated(unseen, self._shares)

    def describe(self) -> str:
        how = "by contrast" if self._by_contrast else "on the labels"
        tuned = f"tuned {how}" if self._learner.adapter else "left as it was"
        return f"The linear stage took c = {self._c:g}, the inverse of its weight penalty. The encoder was {tuned}."

    def _tune(self, stage: LoraStage, results: Results, *timing: float) -> bool:
        """Tuning nearly always helps, and held-out rows are few. So it is undone only if it does clear harm."""
        plan = partial(self._plan, stage, *timing)
        if not (
            steps := pace.remembered(self._work / SCHEDULE_FILE, plan, self._recipe.minutes, self._progress).lora_steps
        ):
            return False
        parameters = [part for group, _ in self._groups(stage, 1) for part in group]
        before, vectors, losses = [part.detach().clone() for part in parameters], self._vectors.clone(), self._losses()

        def held_loss(_: int = 0) -> float:
            self._catch_up(self._kept)
            self._read(self._held, names=False)
            return float(self._losses().mean())

        self._fit("Encoder", stage, self._kept, steps, 1, Watch(held_loss, stage.patience) if stage.patience else None)
        held_loss()
        harm = self._losses() - losses
        if harmed := bool(harm.mean() > harm.std(correction=0) / math.sqrt(len(harm))):
            self._progress.console.print("Tuning the encoder did harm on the held-out rows, and was undone.")
        else:
            results.add("after tuning the encoder", self._observe())
            self._draw_lines()
        if harmed or self._by_contrast:
            self._vectors = vectors
            for part, start in zip(parameters, before, strict=True):
                part.data.copy_(start)
        if not harmed:
            steps = math.ceil(self._closing_share * steps)
            rows = [*self._out, *self._kept][: steps * stage.batch_records]
            self._fit("All rows", stage, rows, steps, 1 if self._by_contrast else CLOSING_RATE)
            self._catch_up(range(len(self.records)))
        return not harmed

    @property
    def _by_contrast(self) -> bool:
        return isinstance(self._objective, ByContrast)

    @property
    def _closing_share(self) -> float:
        """The steps on all rows, against those that were measured. Contrast begins anew, as each of its rows counts."""
        return len(self._texts) / (len(self._texts) - len(self._out)) if self._by_contrast else CLOSING_STEPS

    def _groups(self, stage: LoraStage, scale: float) -> list[tuple[list[torch.nn.Parameter], float]]:
        groups = rate_groups(self._learner.extract.backbone.module, stage)
        groups.append((list(self._learner.term.linear.parameters()), stage.head_rate))
        return [(members, scale * rate) for members, rate in groups]

    def _loss(self, rows: list[int]) -> Tensor:
        return self._objective.loss(self._learner.vectors([self._texts[row] for row in rows]), rows)

    def _fit(
        self, title: str, stage: LoraStage, rows: Sequence[int], steps: int, scale: float, watch: Watch | None = None
    ) -> None:
        passes = (one_pass(self._objective, rows[: stage.records], stage.batch_records, self._rng) for _ in count())
        batches, saved = list(islice(chain.from_iterable(passes), steps)), self._work / f"{title}.safetensors"
        fit(title, self._groups(stage, scale), batches, self._loss, saved, self._progress, watch)
        for name, part in self._learner.extract.backbone.module.named_parameters():
            if self._by_contrast and ".lora_B." in name:
                part.data *= CONTRAST_KEPT

    def _plan(self, stage: LoraStage, started: float, read_seconds: float, still_to_read: float) -> pace.Schedule:
        batches = list(one_pass(self._objective, self._kept[: stage.records], stage.batch_records, random.Random(0)))
        contrast = self._recipe.contrast if self._by_contrast else None
        times = []
        for batch in batches[:PROBE_BATCHES]:
            began = now(self._vectors.device)
            torch.autograd.backward(self._loss(batch))
            times.append(now(self._vectors.device) - began)
        reads = 2 * len(self._rows_to_read(self._kept)) + len(self._held) + still_to_read
        fixed = time.monotonic() - started + reads * read_seconds
        step = (1 + self._closing_share) * sum(times) / len(times)
        return pace.plan_steps((contrast or stage).passes * len(batches), step, fixed, self._recipe.minutes)

    def _read(self, rows: Sequence[int], *, names: bool = True) -> None:
        """Brings these rows' vectors up to date with the encoder."""
        rows = [*rows, *range(len(self.records), len(self._texts) if names else 0)]
        self._vectors[rows] = self._learner.embed([self._texts[row] for row in rows], "Reading", self._progress)

    def _rows_to_read(self, rows: Sequence[int]) -> list[int]:
        """After contrast, the linear term is fitted anew. Otherwise, only the choices' centres need some rows."""
        if self._by_contrast:
            return list(rows)
        columns = [
            at for key, own in self.labels.columns.items() if self.labels.known[key].question.named for at in own
        ]
        each = min(len(rows), max(LEAST_CENTRE_ROWS, CENTRE_ROWS // max(1, len(columns))))
        shares, places = self._shares[list(rows)][:, columns].topk(each, dim=0)
        return [rows[place] for place in places[shares > 0].unique().tolist()]

    def _catch_up(self, rows: Sequence[int]) -> None:
        self._read(needed := self._rows_to_read(rows))
        self._settle(needed, (self._recipe.linear.c or CONTRAST_C) if self._by_contrast else None)

    def _settle(self, rows: Sequence[int], c: float | None) -> None:
        """Finds the centres and, with `c`, the linear term."""
        regression = self._regression()
        if c:
            self._set_linear(*regression.fit(rows, c))
        sums = self._shares[list(rows)].square().T @ self._vectors[list(rows)]  # A soft label's small shares fade.
        self._learner.term.centres.copy_(functional.normalize(sums + regression.names))

    def _regression(self) -> Regression:
        vectors, names = self._vectors.split([len(self.records), self.labels.count])
        return Regression(self.labels, vectors, self._shares, names)

    def _set_linear(self, weight: Tensor, bias: Tensor) -> None:
        self._learner.term.linear.load_state_dict({"weight": weight, "bias": bias})

    @torch.no_grad()
    def _held_logits(self) -> Tensor:
        logits: Tensor = self._learner.term.linear(self._vectors[list(self._held)])
        return logits

    def _losses(self) -> Tensor:
        shares = self._shares[list(self._held)]
        return self.labels.losses(self.labels.calibrated(self._held_logits(), shares), shares)

    def _observe(self) -> list[Observation]:
        observations = []
        for row, logits in zip(self._held, self._held_logits().cpu().double().numpy(), strict=True):
            shares = self._shares[row].cpu().double().numpy()
            for key in targets(self.records[row]):
                kind, own = self.labels.known[key].question.type, self.labels.columns[key]
                observations.append(Observation(kind, logits[own][None], int(shares[own].argmax()), shares[own]))
        return observations

    def _draw_lines(self) -> None:
        """For each choice, the distance from the nearest centre that few held-out rows pass."""
        distances = self._learner.term.distances(self._vectors[list(self._held)])
        rank = min(len(distances), round((1 - FLAGGED_SHARE) * (len(distances) + 1)))
        for key, own in self.labels.columns.items():
            if self.labels.known[key].question.named:
                line = float(distances[:, own.start : own.stop].amin(1).sort().values[rank - 1])
                self._learner.scope_lines[key] = round(max(line, LEAST_LINE), 6)
