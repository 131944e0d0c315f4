"""What a training run says of its model: the card, and eval-head's page for the held-out records."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

from schema_head.data.records import Record
from schema_head.evaluation.calibration import Observation
from schema_head.evaluation.page import model_page
from schema_head.evaluation.predictions import prediction
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import gather
from schema_head.model.folder import Manifest, Temperatures
from schema_head.protocol import Options
from schema_head.scoring.answers import answer
from schema_head.scoring.outcomes import Reply
from schema_head.training.data import targets
from schema_head.training.recipe import Continued, Recipe

Records = Sequence[Record]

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


def model_card(
    name: str, recipe: Recipe, manifest: Manifest, trained: Records, held: Records, notes: Sequence[str]
) -> str:
    temperatures = ", ".join(f"{kind} {value}" for kind, value in manifest.temperature_by_type.items())
    layout = manifest.template.layout if manifest.template else "joint"
    lines = [
        f"# {name}",
        "",
        manifest.description,
        "",
        f"- Backbone: `{manifest.backbone.name}`, in the `{layout}` layout.",
        *([f"- Continued from `{recipe.start}`."] if isinstance(recipe, Continued) else []),
        f"- Trained on {len(trained)} records: {_sources(trained)}.",
        f"- Measured on {len(held)} held-out records: {_sources(held)}.",
        *(f"- {note}" for note in notes if note),
        f"- Temperatures: {temperatures or 'none, since the held-out questions were too few'}.",
    ]
    return "\n".join(lines) + "\n"


def _sources(records: Records) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(Counter(r.source for r in records).items()))
