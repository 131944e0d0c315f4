"""The model card that a training run writes."""

from collections import Counter
from collections.abc import Mapping, Sequence

from schema_head.data.records import Record
from schema_head.model.folder import Manifest
from schema_head.training.recipe import Continued, Recipe


def model_card(
    name: str,
    recipe: Recipe,
    manifest: Manifest,
    trained: Sequence[Record],
    held: Sequence[Record],
    results: Mapping[str, str],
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
        *(f"- Held-out accuracy {stage}: {result}." for stage, result in results.items()),
        f"- Temperatures: {temperatures or 'none, since the held-out questions were too few'}.",
    ]
    return "\n".join(lines) + "\n"


def _sources(records: Sequence[Record]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in sorted(Counter(r.source for r in records).items()))
