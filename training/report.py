"""What a training run says of its model: the card, and eval-head's page for the held-out records."""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from shlex import quote

from schema_head.data.cells import cell_text
from schema_head.data.records import Record
from schema_head.evaluation.listing import listing
from schema_head.evaluation.page import Origin, model_page
from schema_head.evaluation.predictions import prediction
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import gather
from schema_head.evaluation.summaries import Summary, as_code
from schema_head.model.folder import Manifest
from schema_head.protocol import Options
from schema_head.scoring.answers import answer
from schema_head.scoring.outcomes import Reply
from schema_head.scoring.settings import DEFAULT_PORT
from schema_head.training.data import targets
from schema_head.training.recipe import Continued, Recipe
from schema_head.training.validation import NO_ACCURACY, Results

Records = Sequence[Record]

NOTE = (
    "These rows were held out of training, but chose when to stop and fitted the temperatures, so the figures lean "
    "a little to the hopeful side."
)
NEXT_STEP = "To learn which answers need no check, run eval-head with --max-error 0.05 on other labelled rows."


def held_out_page(
    name: str, held: Records, results: Results, manifest: Manifest, more: Sequence[Summary]
) -> tuple[str, list[str]]:
    """The HTML report on the held-out records, and any lines that it adds to the card."""
    remaining, temperatures, lines = iter(results.last), manifest.temperature_by_type, []
    note = NOTE if results.real else NO_ACCURACY
    for index, record in enumerate(held):
        questions = {key: record.request.questions[key] for key in targets(record)}
        answers = {
            key: answer(question, next(remaining).logits, temperatures.get(question.type, 1.0), Options(), "entropy")
            for key, question in questions.items()
        }
        response = {"answers": {key: dict(one) for key, one in answers.items()}, "metadata": {"x_warnings": [note]}}
        labelled = dataclasses.replace(record, request=record.request.model_copy(update={"questions": questions}))
        # The page shows no latency.
        lines.append(prediction(index, labelled, Reply(response, 0.0)))
    found = gather(lines)
    report, notes = build_report(found, {"model": name, "fingerprint": None}, manifest.tags), []
    if tags := report.get("tags"):
        figures = f"micro F1 {tags['micro_f1']:.1%} and macro F1 {tags['macro_f1']:.1%}"
        notes.append(f"The held-out tags have {figures}. Accuracy is higher, as it counts each absent tag as right.")
    origin = Origin([f"Rows held out of {source}" for source in sorted({row.source for row in held})], (), NEXT_STEP)
    return model_page(report, found, lambda ranked: listing(ranked, held, {name: lines}), origin, more), notes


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
    return "\n".join(lines + _usage(name, manifest)) + "\n"


def _usage(name: str, manifest: Manifest) -> list[str]:
    if not manifest.questions:
        return []
    tags = manifest.tags.names if manifest.tags else ()
    lines = ["", "## Labels", ""]
    for key, known in manifest.questions.items():
        if key not in tags:
            question = known.question
            labels = [cell_text(text) if question.ordered else label for label, text in question.options.items()]
            lines.append(f"- {as_code(key)}, a {question.type}: {', '.join(map(as_code, labels))}")
    lines += [f"- Tags, each a noul of its own: {', '.join(map(as_code, tags))}"] * bool(tags)
    state = dict.fromkeys(manifest.text_column, "Your text") if isinstance(manifest.text_column, tuple) else "Your text"
    body = json.dumps({"model": name, "state": state}, ensure_ascii=False)
    request = f"curl http://127.0.0.1:{DEFAULT_PORT}/v1/systemone -H 'Content-Type: application/json' -d {quote(body)}"
    advice = (
        "A request without `questions` is asked all of them. `questions.json` has them, for clients that need them."
    )
    return [*lines, "", "## A request", "", f"    serve-head --model {quote(name)}", f"    {request}", "", advice]


def _sources(records: Records) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(Counter(r.source for r in records).items()))
