"""Runs a grader over a table. Its verdicts take the form of answers, so every report and threshold applies to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

from schema_head.data import records
from schema_head.protocol import RequestError, SetupError, Text, fold, listed
from schema_head.scoring import graders
from schema_head.scoring.graders import AnyGrader, Correctness, Faithfulness, Preference, Row
from schema_head.scoring.outcomes import Body, Outcome, Reply

if TYPE_CHECKING:
    from schema_head.evaluation.engines import Engine
    from schema_head.evaluation.job import Opener

ROWS_AT_ONCE = 8  # Few, so that the progress bar moves.

_FIXED: dict[str, AnyGrader] = {
    "faithfulness": graders.FaithfulnessGrader(),
    "correctness": graders.CorrectnessGrader(),
    "preference": graders.PreferenceGrader(),
}


class Grading:
    def __init__(self, name: str, questions: Mapping[str, Any], columns: Sequence[str]) -> None:
        """`columns` are the --column flags. Only a rubric takes `questions`."""
        if (name in _FIXED) == bool(questions):
            raise SetupError("--grader rubric needs --questions with one score, and the other graders take none.")
        try:
            self.grader = _FIXED.get(name) or graders.RubricGrader(questions)
        except RequestError as error:
            raise SetupError(f"--questions: {error}") from None
        fields = (*self.grader.needed, *self.grader.optional)
        self._columns, self._needed = {field: field for field in fields}, set(self.grader.needed)
        for text in columns:
            field, _, column = text.partition("=")
            if field not in fields or not column:
                raise SetupError(f"--column {text}: write FIELD=NAME, where FIELD is one of {listed(fields)}.")
            self._columns[field] = column
            self._needed.add(field)
        self.identity = {"name": name, "columns": self._columns}

    def check(self, rows: Iterable[records.Row]) -> None:
        """Finds a missing column before any model loads."""
        for row in rows:
            if isinstance(row, records.Record):
                self.row(row.request.state)

    def row(self, state: Text) -> Row:
        cells = state if isinstance(state, dict) else {}
        names, row = {fold(name): name for name in cells}, {}
        for field, column in self._columns.items():
            if (name := names.get(fold(column))) is not None:
                row[field] = str(cells[name]) if isinstance(cells[name], int | float) else cells[name]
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
        self._grading, self._engine = grading, engine
        self.identity: dict[str, Any] = engine.identity | {"grader": grading.identity}

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        grader, remaining = self._grading.grader, enumerate(bodies)
        while chunk := list(islice(remaining, ROWS_AT_ONCE)):
            asked = {}
            for index, body in chunk:
                options = {name: value for name, value in body.get("options", {}).items() if name != "return_logprobs"}
                try:
                    requests = grader.requests(row := self._grading.row(body["state"]))
                    asked[index] = row, [one | {"options": options} if options else one for one in requests]
                except RequestError as error:
                    yield index, error
            found = dict(self._engine.outcomes(one for _, requests in asked.values() for one in requests))
            ordered = map(found.pop, range(len(found)))
            for index, (row, requests) in asked.items():
                yield index, self._verdict(row, list(islice(ordered, len(requests))))

    def _verdict(self, row: Row, outcomes: Sequence[Outcome]) -> Outcome:
        grader, replies = self._grading.grader, [one for one in outcomes if isinstance(one, Reply)]
        if errors := [one for one in outcomes if isinstance(one, RequestError)]:
            return errors[0]
        try:
            result = grader.result(row, replies)
        except RequestError as error:
            return error
        ((key, question),) = grader.questions.items()
        answer: dict[str, Any]
        if isinstance(result, Faithfulness | Correctness):
            answer = {"noul": result.probability}
        elif isinstance(result, Preference):
            answer = {"probabilities": result.probabilities}
        else:
            by_level = {"probabilities": result.probabilities, "legend": question["criteria"]}
            answer = {name: {str(at): one for at, one in enumerate(values)} for name, values in by_level.items()}
        if isinstance(result, Faithfulness):
            answer["x_unsupported"] = result.unsupported
            if evidence := [
                claim.evidence[0].model_dump(exclude_none=True) for claim in result.claims if claim.evidence
            ]:
                answer["x_evidence"] = evidence
        response = {
            "answers": {key: {"type": question["type"], **answer}},
            "metadata": {"x_warnings": [*result.warnings]},
        }
        return Reply(response, sum(reply.latency_ms for reply in replies))
