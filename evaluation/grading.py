"""Runs a grader over a table. Its verdicts take the form of answers, so every report and threshold applies to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from schema_head.evaluation.predictions import escalation_of, is_trained
from schema_head.grading.base import Result, graded
from schema_head.grading.table import GRADERS
from schema_head.protocol import RequestError, SetupError, Text, fold, listed
from schema_head.scoring.outcomes import Body, Outcome, Reply

if TYPE_CHECKING:
    from schema_head.evaluation.engines import Engine
    from schema_head.evaluation.job import Opener

ROWS_AT_ONCE = 8  # Few, so that the progress bar moves.


class Grading:
    def __init__(self, name: str, questions: Mapping[str, Any], columns: Sequence[str]) -> None:
        """Makes the named grader, and maps its fields to columns. `columns` are the --column flags."""
        try:
            self.grader = GRADERS[name](questions)
        except RequestError as error:
            raise SetupError(f"--grader {name} and --questions: {error}") from None
        fields = (*self.grader.needed, *self.grader.optional)
        self._columns, self._needed = {field: field for field in fields}, set(self.grader.needed)
        named: dict[str, str] = {}
        for text in columns:
            field, _, column = text.partition("=")
            if field not in fields or not column:
                raise SetupError(f"--column {text}: write FIELD=NAME, where FIELD is one of {listed(fields)}.")
            if named.setdefault(field, column) != column:
                raise SetupError(f"--column gives {field} both {named[field]!r} and {column!r}. Keep one.")
        self._columns |= named
        self._needed.update(named)
        self.identity = {"name": name, "columns": self._columns}

    def row(self, state: Text) -> dict[str, Any]:
        """The grader's fields, from a row's cells. A missing column raises SetupError."""
        cells = state if isinstance(state, dict) else {}
        names, row = {fold(name): name for name in cells}, {}
        for field, column in self._columns.items():
            if (name := names.get(fold(column))) is not None:
                row[field] = cells[name]
            elif field in self._needed:
                advice = f"Name its {field} as --column {field}=NAME."
                raise SetupError(f"The grader finds no column {column!r} among [{listed(cells)}]. {advice}")
        return row

    @contextmanager
    def around(self, opener: "Opener") -> Iterator["GradingEngine"]:
        with opener() as engine:
            yield GradingEngine(self, engine)


class GradingEngine:
    def __init__(self, grading: Grading, engine: "Engine") -> None:
        self.grader, self._row, self._engine = grading.grader, grading.row, engine
        self.identity: dict[str, Any] = engine.identity | {"grader": grading.identity}

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        for options, alike in groupby(enumerate(bodies), lambda pair: _options(pair[1])):
            while chunk := list(islice(alike, ROWS_AT_ONCE)):
                rows = [self._row(body["state"]) for _, body in chunk]
                for at, result, replies in graded(self.grader, rows, self._engine.outcomes, options):
                    yield chunk[at][0], result if isinstance(result, RequestError) else self._reply(result, replies)

    def _reply(self, result: Result, replies: Sequence[Reply]) -> Reply:
        grader = self.grader
        ((key, question),) = grader.questions.items()
        metadata: dict[str, Any] = {"x_warnings": [*result.warnings], "x_grader_version": grader.version}
        for reply in replies:  # A run reads these facts from the verdict, as it would from any answer.
            if is_trained(reply.response):
                metadata["x_trained"] = True
            if (second := escalation_of(reply.response)).keys() & {"remote", "failed"}:
                metadata["x_escalation"] = metadata.get("x_escalation", {}) | second
        response = {"answers": {key: {"type": question["type"], **grader.answer(result)}}, "metadata": metadata}
        return Reply(response, sum(reply.latency_ms for reply in replies))


def _options(body: Body) -> Body:
    return {name: value for name, value in body.get("options", {}).items() if name != "return_logprobs"}
