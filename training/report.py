"""What a training run says of its model: the card, and eval-head's page for the held-out records."""

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from shlex import quote

from schema_head.data.cells import cell_text
from schema_head.data.records import Record
from schema_head.evaluation.listing import listing
from schema_head.evaluation.page import Origin, training_page
from schema_head.evaluation.predictions import Prediction, prediction
from schema_head.evaluation.report import build_report
from schema_head.evaluation.results import gather
from schema_head.evaluation.summaries import as_code
from schema_head.model.folder import Manifest
from schema_head.protocol import Options
from schema_head.scoring.answers import answer
from schema_head.scoring.outcomes import Reply
from schema_head.scoring.settings import DEFAULT_PORT
from schema_head.training.data import targets
from schema_head.training.recipe import Continued, Recipe
from schema_head.training.review_entries import Review
from schema_head.training.validation import Results

Records = Sequence[Record]

NOTE = "The held-out rows chose when to stop{}, so the figures lean a little to the hopeful side."
NEXT_STEP = "To learn which answers need no check, run eval-head with --max-error 0.05 on other labelled rows."


class HeldOut:
    """The model's answers on its held-out records, measured as eval-head measures them."""

    def __init__(self, name: str, held: Records, results: Results, manifest: Manifest) -> None:
        self._name, self._held, self._results, self._lines = name, held, results, list[Prediction]()
        remaining, temperatures = iter(results.last), manifest.temperature_by_type
        for index, record in enumerate(held):
            questions = {key: record.request.questions[key] for key in targets(record)}
            answers = {
                key: dict(answer(one, next(remaining).logits, temperatures.get(one.type, 1.0), Options(), "entropy"))
                for key, one in questions.items()
            }
            labelled = dataclasses.replace(record, request=record.request.model_copy(update={"questions": questions}))
            self._lines.append(prediction(index, labelled, Reply({"answers": answers}, 0.0)))  # No latency is shown.
        self._found = gather(self._lines)
        self._report = build_report(self._found, {"model": name, "fingerprint": None}, manifest.tags)

    def figures(self) -> list[str]:
        """What it adds to the run's own measurements."""
        if not (tags := self._report.get("tags")):
            return []
        both = f"micro F1 {tags['micro_f1']:.1%} and macro F1 {tags['macro_f1']:.1%}"
        return [f"The held-out tags have {both}. Accuracy is higher, as it counts each absent tag as right."]

    def page(self, said: Sequence[str], reviews: Sequence[Review]) -> str:
        """The HTML report. `said` is all that the terminal is told."""
        note = NOTE.format(" and fitted the temperatures" * bool(self._results.temperatures))
        data = [f"Rows held out of {source}" for source in sorted({row.source for row in self._held})]
        origin = Origin(data, (), NEXT_STEP, [*said, *[note] * self._results.real], has_files=False)
        own = {} if self._results.real else {"outcome": [self._results.agreement(self._name)]}
        lister = partial(listing, rows=self._held, by_model={self._name: self._lines})
        return training_page(self._report, self._found, lister, origin, reviews=reviews, **own)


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
