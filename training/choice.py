"""Chooses the recipe that suits the data and the flags, and says why."""

from pathlib import Path

from schema_head.model.folder import BackboneSource
from schema_head.model.settings import Bundled
from schema_head.protocol import SetupError
from schema_head.training.recipe import CONFIGS, Continued, FixedLabels, Recipe, read_recipe


def choose_recipe(
    *, fixed: bool, config: Path | None, backbone: str | None, grader: str | None = None, **flags: object
) -> tuple[Recipe, str]:
    """Returns the recipe and the reason for it. `fixed`: every row has the same questions. Flags change its keys."""
    start = flags.get("start")
    reason = ""
    if not (config or start or backbone or grader):
        reason = "Every row has the same questions. " if fixed else "The questions vary. "
    own = config is None
    usual = "grader.toml" if grader else "labels.toml" if backbone or (fixed and not start) else "continue.toml"
    config = config or CONFIGS / usual
    recipe = read_recipe(config)
    if own and isinstance(recipe, Continued):  # The user never typed its `start`, so no folder of that name is meant.
        recipe = recipe.model_copy(update={"start": Bundled(recipe.start)})
    flags["backbone"] = BackboneSource(name=backbone) if backbone else None
    changes = {key: value for key, value in flags.items() if value is not None}
    if unfit := changes.keys() - type(recipe).model_fields.keys():
        flag = min(unfit).replace("start", "from")
        raise SetupError(f"--{flag} does not go with the recipe {config.name}, which {_purpose(recipe)}")
    recipe = recipe.model_copy(update=changes)
    if grader and not isinstance(recipe, Continued):
        raise SetupError(f"--grader continues a model, and the recipe {config.name} {_purpose(recipe)}")
    if isinstance(recipe, FixedLabels) and not fixed:
        raise SetupError(
            f"The recipe {config.name} needs the same questions in every row, and here they vary. Use --from base."
        )
    return recipe, f"{reason}The recipe {config.name} {_purpose(recipe)}"


def _purpose(recipe: Recipe) -> str:
    if isinstance(recipe, Continued):
        return f"continues from {recipe.start}, so the model goes on reading any question."
    name = recipe.backbone.name.partition("@")[0]
    if isinstance(recipe, FixedLabels):
        return (
            f"learns a fixed label set on {name}: quick to train and to serve, for these questions "
            "alone. Where the answer takes comparing texts, as in grading, use --from base."
        )
    return f"trains a new head on {name}."
