"""The results of `Model.predict`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, overload

from schema_head.protocol import Answer, Noul, Question, RequestError
from schema_head.scoring.scope import is_void

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Prediction:
    """One row's answers by question id or, with none, its error."""

    answers: Mapping[str, Answer]
    warnings: tuple[str, ...] = ()
    error: RequestError | None = None
    _model: str | None = field(default=None, repr=False, compare=False)  # The one that was asked first.


class Predictions(Sequence[Prediction]):
    """A prediction for each row, by position. Get one from `Model.predict`; the constructor is internal."""

    def __init__(self, rows: Sequence[Prediction], labels: Any, questions: Mapping[str, Question]) -> None:
        self._rows, self._labels, self._questions = rows, labels, questions

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, at: int) -> Prediction: ...

    @overload
    def __getitem__(self, at: slice) -> "Predictions": ...

    def __getitem__(self, at: int | slice) -> "Prediction | Predictions":
        if isinstance(at, slice):
            return Predictions(self._rows[at], self._labels[at], self._questions)
        return self._rows[at]

    def __repr__(self) -> str:
        failed = sum(row.error is not None for row in self._rows)
        return f"<Predictions of {list(self._questions)}: {len(self) - failed} of {len(self)} rows scored>"

    def to_pandas(self) -> "pandas.DataFrame":
        """The columns that eval-head adds for each question, under the index of the rows that were given."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise ModuleNotFoundError("to_pandas needs pandas: pip install pandas", name="pandas") from None

        columns: dict[str, Any] = {}
        for key, question in self._questions.items():
            cells = [_cells(question, row.answers.get(key), row._model) for row in self._rows]
            for place, part in enumerate(question.columns):
                dtype = "float64" if place else "boolean" if isinstance(question, Noul) else "string"
                columns[f"{key}_{part}"] = pandas.Series([own[place] for own in cells], dtype=dtype)
            flags = [getattr(row.answers.get(key), "x_out_of_scope", None) for row in self._rows]
            if any(flag is not None for flag in flags):
                columns[f"{key}_out_of_scope"] = pandas.Series(flags, dtype="boolean")
            found = [getattr(row.answers.get(key), "x_evidence", None) for row in self._rows]
            if any(own is not None for own in found):
                texts = [(own and "\n".join(one.text for one in own)) or None for own in found]
                columns[f"{key}_evidence"] = pandas.Series(texts, dtype="string")
        columns["warnings"] = pandas.Series([" ".join(row.warnings) or None for row in self._rows], dtype="string")
        columns["error"] = pandas.Series([row.error and row.error.message for row in self._rows], dtype="string")
        frame = pandas.DataFrame(columns).set_axis(self._labels)
        if not frame.index.is_unique:
            logging.getLogger("schema_head").warning(
                "The index repeats labels, so join would mix up the rows. pd.concat([df, answers], axis=1) is right."
            )
        return frame


def _cells(question: Question, answer: Answer | None, model: str | None) -> Sequence[object]:
    if answer is None or is_void(dict(answer), model):
        return [None] * len(question.columns)
    shares = question.shares(dict(answer))
    return question.cells({name: shares[name] for name in question.metric_keys})
