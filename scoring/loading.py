"""Loads the models that settings name, and returns the scorer over them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from schema_head.model.kinds import kind_of
from schema_head.model.loading import load_predictors
from schema_head.model.settings import Calling, Location
from schema_head.model.spec import Choice, Spec, choose
from schema_head.protocol import SetupError
from schema_head.scoring.escalation import Escalation
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.served import ServedModel
from schema_head.scoring.settings import Settings


def load_scorer(
    snapshot: Location | None = None,
    head_dir: Location | None = None,
    adapter: Location | None = None,
    tiny: Location | Mapping[str, Any] | None = None,
    tokenizer: Location | None = None,
    served_model: str | None = None,
    temperature_file: Location | None = None,
    device: str = "auto",
    merge: bool = True,
    max_concurrency: int = 8,
    memory_cap_bytes: float = 0,
    *,
    model: Location | Sequence[Location] | None = None,
    dtype: str = "auto",
) -> tuple[HeadScorer, dict[str, Any]]:
    """Return a scorer and facts about its first model. With no arguments, that is the bundled `large`.

    The arguments mean what the server's flags do. A file or setting that cannot be used raises ValueError.
    """
    settings = Settings(
        model=[model] if isinstance(model, str | os.PathLike) else model or (),
        served_model_name=() if served_model is None else [served_model],
        snapshot=snapshot,
        head=head_dir,
        adapter=adapter,
        tokenizer=tokenizer,
        tiny=tiny,
        temperature_file=temperature_file,
        device=str(device),
        dtype=str(dtype).removeprefix("torch."),
        merge=merge,
        memory_cap_bytes=memory_cap_bytes,
        max_batch_requests=max_concurrency,
        calling=Calling(concurrency=max_concurrency),
    )
    scorer = load(settings)
    return scorer, scorer.models[0].facts()


def load(settings: Settings, choice: Choice | None = None) -> HeadScorer:
    """The scorer over the models of `choice`, which by default is what the settings' own flags choose."""
    to, below = settings.escalate_to, settings.escalate_below
    if (to is None) != (below is None):
        raise SetupError("--escalate-to and --escalate-below go together. eval-head with both models suggests a value.")
    choice = choice or choose(settings)
    if choice.second:
        kind_of(choice.second)  # So that one which cannot work is refused before the first model loads.
    models = _served(choice.models)
    if not choice.second or below is None:
        return HeadScorer(models, settings)
    second = next((model for model in models if model.spec == choice.second), None) or _served([choice.second])[0]
    return HeadScorer(models, settings, Escalation(second, below))


def _served(specs: Sequence[Spec]) -> list[ServedModel]:
    return list(map(ServedModel, specs, load_predictors(specs)))
