"""What compared models bring with them: their own questions, text columns and tags.

Gold labels are read against the questions of all the models together. Each model is asked only what it knows.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from schema_head.data.records import Record
from schema_head.protocol import SetupError, Tags, fold, parse_questions

Questions = Mapping[str, Any]


def joined(own: Iterable[Questions]) -> dict[str, Any]:
    """Joins the models' questions: every question of any, and for a choice every option."""
    questions: dict[str, Any] = {}
    for key, question in (pair for one in own for pair in one.items()):
        first = questions.setdefault(key, question)
        if first["type"] == question["type"] == "choice":
            added = {name: text for name, text in question["criteria"].items() if name not in first["criteria"]}
            questions[key] = first | {"criteria": first["criteria"] | added}
        elif first["type"] != question["type"] or (
            first["type"] == "score" and first["criteria"] != question["criteria"]
        ):
            raise SetupError(f"The models mean different things by {key!r}. Give the questions to ask as --questions.")
    return questions


def common_columns(own: Mapping[str, Sequence[str]]) -> str | tuple[str, ...] | None:
    """The text columns that the models were trained on, as `Reading` takes them. None if no model names any."""
    found = {name: tuple(columns) for name, columns in own.items() if columns}
    if len({frozenset(map(fold, columns)) for columns in found.values()}) > 1:
        each = ", ".join(f"{name} on {' and '.join(map(repr, columns))}" for name, columns in found.items())
        raise SetupError(f"The models were trained on different columns: {each}. Choose with --text-column.")
    return next((columns if len(columns) > 1 else columns[0] for columns in found.values()), None)


def joined_tags(own: Sequence[Tags], questions: Questions) -> Tags | None:
    """The tags of all the models together, as far as they are asked."""
    nouls = {key for key, question in questions.items() if question["type"] == "noul"}
    names = tuple(dict.fromkeys(name for tags in own for name in tags.names if name in nouls))
    return replace(own[0], names=names) if names else None


def asked_alike(first: Questions, second: Questions) -> bool:
    """Whether the second model is asked each question of the first, as escalation would ask it."""
    return all(second.get(key) == question for key, question in first.items())


class Asker:
    """Gives one model's own questions to the records that have the joined ones."""

    def __init__(self, own: Questions, shared: Questions) -> None:
        self._own, self._shared = dict(own), shared
        self._parsed = parse_questions(self._own)

    def __call__(self, record: Record) -> Record:
        if record.body["questions"] != self._shared:
            return record
        request = record.request.model_copy(update={"questions": self._parsed})
        return replace(record, body=record.body | {"questions": self._own}, request=request)
