"""Loads the models that settings name, and returns the scorer over them."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from schema_head.model.files import read_settings
from schema_head.model.folder import Temperatures
from schema_head.model.loading import find_sources, load_predictors
from schema_head.model.releases import DEFAULT_MODEL, name_of
from schema_head.model.settings import Bundled, Location, Stored, is_url
from schema_head.model.trained_states import read_trained_states
from schema_head.protocol import SetupError
from schema_head.scoring.escalation import Escalation
from schema_head.scoring.remote import RemoteScorer
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.served import ServedModel
from schema_head.scoring.settings import ESCALATION_KEY_VARIABLE, Settings

ESCALATION_CONNECTIONS = 64

_log = logging.getLogger("schema_head")


class _TemperatureFile(BaseModel):
    temperature_by_type: Temperatures
    fingerprint: str | None = None  # Of the model that it was fitted on.
    dtype: str | None = None  # In which that model ran.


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
    )
    scorer = load(settings)
    return scorer, scorer.models[0].facts()


def load(settings: Settings) -> HeadScorer:
    file = read_settings(Path(path), _TemperatureFile) if (path := settings.temperature_file) is not None else None
    if file and file.fingerprint:
        settings = replace(settings, stored={file.fingerprint: Stored(dtype=file.dtype), **settings.stored})
    made_with = None if settings.names_model else name_of(next(iter(settings.stored), None))
    if made_with and made_with != DEFAULT_MODEL:
        _log.warning("Using %s, because the stored file was made with it.", made_with)
        settings = replace(settings, model=[Bundled(made_with)])
    models, escalation = _with_second(settings, file)
    return HeadScorer(models, settings, escalation)


def _with_second(settings: Settings, file: _TemperatureFile | None) -> tuple[list[ServedModel], Escalation | None]:
    to, below = settings.escalate_to, settings.escalate_below
    if to is None and below is None:
        return _served(settings, file), None
    if to is None or below is None:
        raise SetupError("--escalate-to and --escalate-below go together. eval-head with both models suggests a value.")
    if is_url(to):
        key = os.environ.get(ESCALATION_KEY_VARIABLE, "")
        server = RemoteScorer(to, "jev-latest", key, concurrency=ESCALATION_CONNECTIONS, retries=2)
        return _served(settings, file), Escalation(server, below)
    own = Settings(model=[to], device=settings.device, dtype=settings.dtype, stored=settings.stored)
    (source,) = find_sources(own)  # So that a wrong name is refused before the first model loads.
    models = _served(settings, file)
    second = next((model for model in models if model.path == source.path), None)
    if second is None and any(model.name == source.name for model in models):
        raise SetupError(f"2 models are called {source.name}. Give the first another --served-model-name.")
    if models == [second]:
        raise SetupError(f"--escalate-to {to} is the model that answers first. Name another, or give --model.")
    return models, Escalation(second or _served(own)[0], below)


def _served(settings: Settings, file: _TemperatureFile | None = None) -> list[ServedModel]:
    models = []
    for source, predictor in load_predictors(settings):
        info = replace(predictor.info, fingerprint=source.fingerprint(predictor.info.fingerprint))
        if file and file.fingerprint not in (None, info.fingerprint):
            raise SetupError(
                f"{settings.temperature_file} was fitted on another model, {name_of(file.fingerprint) or 'one'} with "
                f"the fingerprint {file.fingerprint}, but {source.path} has {info.fingerprint}. "
                "Use that model, or fit the file again with eval-head --calibrate."
            )
        if file:
            info = replace(info, temperatures=file.temperature_by_type)
        elif info.uncalibrated:
            info = replace(info, warnings=(*info.warnings, info.uncalibrated))
        trained = read_trained_states(source.root)
        models.append(ServedModel(source.name, source.path, source.root, predictor, info, source.revision, trained))
    return models
