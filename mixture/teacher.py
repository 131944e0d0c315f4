"""Soft labels from a larger model."""

from collections.abc import Iterator, Sequence

from mixture.records import Json
from schema_head import HeadScorer
from schema_head.data.labels import without_labels
from schema_head.evaluation.terminal import progress_bars

TEACHER_SHARE = 0.5  # With no more than half, the record's own label stays the likeliest.
CHUNK_RECORDS = 64


def taught(rows: Sequence[Json], teacher: HeadScorer) -> Iterator[Json]:
    """The records, with a `soft_label` for each question that mixes its label and the teacher's answer."""
    with progress_bars() as progress:
        for start in progress.track(range(0, len(rows), CHUNK_RECORDS), description="Teacher"):
            chunk = rows[start : start + CHUNK_RECORDS]
            bodies = [{"state": row["state"], "questions": without_labels(row["questions"])} for row in chunk]
            for row, response in zip(chunk, teacher.score_many(bodies), strict=True):
                answers = response["answers"]
                yield row | {"questions": {key: _mixed(ask, answers[key]) for key, ask in row["questions"].items()}}


def _mixed(question: Json, answer: Json) -> Json:
    def share(teachers: float, is_label: bool) -> float:
        return TEACHER_SHARE * teachers + (1 - TEACHER_SHARE) * is_label

    label = question["label"]
    if question["type"] == "noul":
        return question | {"soft_label": share(answer["noul"], label)}
    return question | {
        "soft_label": {name: share(p, name == str(label)) for name, p in answer["probabilities"].items()}
    }
