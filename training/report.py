"""The HTML report of a training run: eval-head's page, for the held-out records."""

import dataclasses
from collections.abc import Sequence

from schema_head.data.records import Record
from schema_head.evaluation.calibration import Observation
from schema_head.evaluation.page import model_page
from schema_head.evaluation.predictions import prediction
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import gather
from schema_head.model.folder import Temperatures
from schema_head.protocol.request import Options
from schema_head.scoring.answers import answer
from schema_head.scoring.outcomes import Reply
from schema_head.training.data import targets

NOTE = (
    "These rows were held out of training, but chose when to stop and fitted the temperatures, so the figures lean "
    "a little to the hopeful side."
)


def held_out_page(name: str, held: Sequence[Record], seen: Sequence[Observation], temperatures: Temperatures) -> str:
    """`seen` has an entry for each labelled question of the records, in order."""
    remaining, lines = iter(seen), []
    for index, record in enumerate(held):
        questions = {key: record.request.questions[key] for key in targets(record)}
        answers = {
            key: answer(question, next(remaining).logits, temperatures.get(question.type, 1.0), Options(), "entropy")
            for key, question in questions.items()
        }
        response = {"answers": {key: dict(one) for key, one in answers.items()}, "metadata": {"x_warnings": [NOTE]}}
        labelled = dataclasses.replace(record, request=record.request.model_copy(update={"questions": questions}))
        # The page shows no latency.
        lines.append(prediction(index, labelled, Reply(response, 0.0)))
    results = gather(lines)
    return model_page(build_report(results, {"model": name, "fingerprint": None}), results.clean, held)
