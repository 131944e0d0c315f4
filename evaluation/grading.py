"""Runs graders over a table. Their verdicts take the form of answers, so every report and threshold applies to them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from schema_head.evaluation.fields import ID, Fields, cells_of, id_of
from schema_head.evaluation.predictions import Part, Prediction, escalation_of, is_trained, parts_of
from schema_head.grading.base import BaseGrader, Result, Row, calibrated, graded
from schema_head.grading.criterion import COLUMNS, Criterion
from schema_head.grading.table import GRADERS
from schema_head.model.legacy.rows import is_unchanged_grader
from schema_head.model.settings import Bundled
from schema_head.protocol import RequestError, SetupError, Text, fold, listed
from schema_head.scoring.outcomes import Body, Outcome, Reply

if TYPE_CHECKING:
    from schema_head.evaluation.baseline import Baseline
    from schema_head.evaluation.engines import Engine
    from schema_head.evaluation.job import Opener

ROWS_AT_ONCE = 8  # Few, so that the progress bar moves.

Shares = Sequence[tuple[str | None, float]]  # The values of a flag that takes [GRADER=]NUMBER.


class Grading:
    """The graders of a run by name, with the user's own criteria after them by their ids."""

    def __init__(
        self, names: Sequence[str], questions: Mapping[str, Any], columns: Sequence[str], cut_offs: Shares = ()
    ) -> None:
        self.graders: dict[str, BaseGrader[Any]] = {}
        for name in dict.fromkeys(names):
            takes = GRADERS[name].takes_question
            own = {k: q for k, q in questions.items() if takes and q["type"] == "score" and COLUMNS not in q}
            with _as_setup_error(f"--grader {name} and --questions"):
                self.graders[name] = GRADERS[name](own)
            questions = {key: question for key, question in questions.items() if key not in own}
        self._built_in = list(self.graders.values())
        for key, question in questions.items():
            if fold(key) in {fold(text) for name, one in self.graders.items() for text in (name, one.key)}:
                raise SetupError(f"--questions: {key!r} is the name of a grader or of its verdict. Use another.")
            with _as_setup_error("--questions"):
                self.graders[key] = Criterion(key, question)
        self.questions = {one.key: one.questions[one.key] for one in self.graders.values()}
        self.passing = {name: one.key for name, one in self.graders.items() if one.can_pass}
        self.fields, self.cut_offs = Fields(self.graders.values(), columns), self.by_grader("--cut-off", cut_offs)
        read = {name: list(one.fields) for name, one in self.graders.items() if isinstance(one, Criterion)}
        self.identity: dict[str, Any] = {"name": ", ".join(dict.fromkeys(names)), "columns": self.fields.columns}
        self.identity |= {key: value for key, value in (("criteria", read), ("cut_offs", self.cut_offs)) if value}
        # By question id, a hash of all that decides its verdicts, beside the model and the row.
        self.stamps = {
            one.key: _hashed([name, one.version, one.questions, one.fields, self.cut_offs.get(name)])
            for name, one in self.graders.items()
        }

    def by_grader(self, flag: str, given: Shares) -> dict[str, float]:
        """A flag's value for each grader that passes or fails. One without a name is for all that have no other."""
        values: dict[str | None, float] = {}
        for name, value in given:
            if not (name in self.passing if name else self.passing):
                known = f"Here those are {listed(self.passing)}." if self.passing else "This run has none."
                raise SetupError(
                    f"{flag} is for graders that pass or fail{f', and not {name!r}' * bool(name)}. {known}"
                )
            if values.setdefault(name, value) != value:
                raise SetupError(f"{flag} has two values for {name or 'all graders'}. Keep one.")
        found = {name: values.get(name, values.get(None)) for name in self.passing}
        return {name: value for name, value in found.items() if value is not None}

    def default_model(self) -> Bundled:
        """The bundled model that is best for these graders. They must agree, since a run has one model."""
        best = {one.best_model: name for name, one in self.graders.items() if one in self._built_in}
        if len(best) > 1:
            each = ", and ".join(f"{name} is best on {model}" for model, name in best.items())
            raise SetupError(f"A run has one model, but {each}. Give --model, or run them apart.")
        return self._built_in[0].default_model()

    def would_repeat(self, line: Prediction) -> bool:
        """Whether a stored line is from these graders as they are today."""
        if parts := parts_of(line):
            return {key: part.facts["by"] for key, part in parts.items()} == self.stamps
        return all(is_unchanged_grader(name, one.version) for name, one in self.graders.items())

    def row(self, grader: BaseGrader[Any], state: Text) -> Row:
        """What a grader reads of a table's row."""
        if not grader.fields:
            return {name: cell for name, cell in cells_of(state).items() if fold(name) != ID}
        return {field: value for field, value in self.fields.row(state).items() if field in grader.fields}

    @contextmanager
    def around(self, opener: "Opener", baseline: "Baseline | None") -> Iterator["GradingEngine"]:
        with opener() as engine:
            if baseline:
                baseline.check_model(engine.identity)
            yield GradingEngine(self, engine, baseline)


class GradingEngine:
    def __init__(self, grading: Grading, engine: "Engine", baseline: "Baseline | None") -> None:
        self.grading, self._engine, self._baseline = grading, engine, baseline
        self.identity: dict[str, Any] = engine.identity | {"grader": grading.identity}

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        for options, alike in groupby(enumerate(bodies), lambda pair: _options(pair[1])):
            while chunk := list(islice(alike, ROWS_AT_ONCE)):
                states = [body["state"] for _, body in chunk]
                by_grader = [self._parts(name, states, options) for name in self.grading.graders]
                for (index, body), *parts in zip(chunk, *by_grader, strict=True):
                    yield index, self._joined(body["state"], parts)

    def _parts(self, name: str, states: Sequence[Text], options: Body) -> list[Part | RequestError]:
        """One grader's part of each row's reply. A row that the baseline has graded is not graded again."""
        grader = self.grading.graders[name]
        options = {key: value for key, value in options.items() if key != "evidence" or grader.gives_evidence}
        stamp, rows = self.grading.stamps[grader.key], [self.grading.row(grader, state) for state in states]
        parts: dict[int, Part | RequestError] = {}
        due: dict[int, str] = {}
        for at, row in enumerate(rows):
            digest = _hashed([stamp, row, options])
            if field := grader.lacks(row):
                parts[at] = Part(None, {"by": stamp, "lacks": field})
            elif self._baseline and (stored := self._baseline.part(grader.key, digest)):
                parts[at] = stored
            else:
                due[at] = digest
        places = list(due)
        for place, result, replies in graded(grader, [rows[at] for at in due], self._engine.outcomes, options):
            at = places[place]
            if isinstance(result, RequestError):
                named = f"{name}: " * (len(self.grading.graders) > 1)
                parts[at] = RequestError(result.code, named + result.message)
            else:
                parts[at] = self._part(name, result, replies, {"by": stamp, "of": due[at]})
        return [parts[at] for at in range(len(rows))]

    def _part(self, name: str, result: Result, replies: Sequence[Reply], facts: dict[str, Any]) -> Part:
        grader = self.grading.graders[name]
        answer = {"type": grader.questions[grader.key]["type"], **grader.answer(result)}
        if name in self.grading.cut_offs:
            answer["noul"] = calibrated(answer["noul"], self.grading.cut_offs[name])
        if result.warnings:
            facts["warnings"] = [*result.warnings]
        for reply in replies:
            if is_trained(reply.response):
                facts["trained"] = True
            if (second := escalation_of(reply.response)).keys() & {"remote", "failed"}:
                facts["escalation"] = facts.get("escalation", {}) | second
        return Part(answer, facts, sum(reply.latency_ms for reply in replies))

    def _joined(self, state: Text, found: Sequence[Part | RequestError]) -> Outcome:
        parts, metadata = {}, dict[str, Any]()
        for key, part in zip(self.grading.questions, found, strict=True):
            if isinstance(part, RequestError):
                return part
            parts[key] = part
            # A run reads these facts from the verdict, as it would from any answer.
            if part.facts.get("trained"):
                metadata["x_trained"] = True
            if second := part.facts.get("escalation"):
                metadata["x_escalation"] = metadata.get("x_escalation", {}) | second
        question = self.grading.fields.row(state).get("question")
        metadata |= {
            "x_warnings": [*dict.fromkeys(one for part in parts.values() for one in part.facts.get("warnings", ()))],
            "x_graders": {key: part.facts for key, part in parts.items()},
            "x_row": {name: _hashed(value) for name, value in (("id", id_of(state)), ("question", question)) if value},
        }
        answers = {key: part.answer for key, part in parts.items() if part.answer}
        return Reply({"answers": answers, "metadata": metadata}, sum(part.latency_ms for part in parts.values()))


@contextmanager
def _as_setup_error(flags: str) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise SetupError(f"{flags}: {error}") from None


def _hashed(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _options(body: Body) -> Body:
    return {name: value for name, value in body.get("options", {}).items() if name != "return_logprobs"}
