"""The model card that a training run writes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from evaluation.records import Record
from model.folder import Manifest


def model_card(
    name: str, manifest: Manifest, trained: Sequence[Record], held: Sequence[Record], results: Mapping[str, str]
) -> str:
    temperatures = ", ".join(f"{kind} {value}" for kind, value in manifest.temperature_by_type.items())
    lines = [
        f"# {name}",
        "",
        manifest.description,
        "",
        f"- Backbone: `{manifest.backbone.name}`, in the `{manifest.template.layout}` layout.",
        f"- Trained on {len(trained)} records: {_sources(trained)}.",
        f"- Measured on {len(held)} held-out records: {_sources(held)}.",
        *(f"- Held-out accuracy {stage}: {result}." for stage, result in results.items()),
        f"- Temperatures, fitted on the held-out records: {temperatures or 'none, since they were too few'}.",
    ]
    return "\n".join(lines) + "\n"


def _sources(records: Sequence[Record]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(Counter(r.source for r in records).items()))
