"""Loads the models that settings name, and returns the scorer over them."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import torch

from model import adapters, head_files
from model.backbones.base import Backbone, Sharing
from model.backbones.loading import load_backbone, random_backbone
from model.backbones.state_cache import StateCache
from model.encoders import joint_encoder, trained_encoder
from model.files import reading
from model.fingerprint import fingerprint
from model.head import HeadSizes, SchemaHead
from model.network import Network
from model.runtime import cap_memory, pick_device, pick_dtype
from render.blocks import Encoder
from render.errors import SetupError
from render.request import parse_request
from render.strict_json import parse_json
from scoring.scorer import HeadScorer
from scoring.served import ServedModel
from scoring.settings import Location, Settings
from scoring.sources import Source, find_sources
from scoring.temperatures import read_temperature_file

_RANDOM_HEAD = HeadSizes(d=32, heads=2, ffn=64, ord_hidden=16, route_blocks=1, interact_blocks=1)

_log = logging.getLogger("schema_head")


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
    """Return a scorer and facts about its first model. With no arguments, that is the bundled `base`.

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
    return scorer, scorer.models[0].info()


def load(settings: Settings) -> HeadScorer:
    device = pick_device(settings.device)
    dtype = pick_dtype(settings.dtype, device)
    sources = find_sources(settings)
    if settings.memory_cap_bytes:
        cap_memory(device, settings.memory_cap_bytes)

    keys = [tuple(path.resolve() for path in _backbone_files(source)) for source in sources]
    backbones: dict[tuple[Path, ...], Backbone] = {}
    models = []
    for index, (source, key) in enumerate(zip(sources, keys, strict=True)):
        if settings.tiny is not None:
            backbones[key] = random_backbone(_tiny_config(settings.tiny), source.snapshot, device, dtype)
        elif key not in backbones:
            backbones[key] = load_backbone(source.snapshot, device, dtype)
        merge = settings.merge and keys.count(key) == 1
        models.append(_served(source, _network(source, backbones[key], f"model_{index}", merge=merge), settings))

    weights = sum(tensor.nbytes for backbone in backbones.values() for tensor in backbone.module.parameters())
    if 0 < settings.memory_cap_bytes < weights:
        raise SetupError(f"The weights take {weights} bytes, over the memory cap of {settings.memory_cap_bytes:.0f}.")
    for backbone in backbones.values():
        backbone.pack()
    for model in models:
        trial = {"state": "a", "questions": model.trial_questions, "options": {"permutations": 2}}
        # An architecture that cannot run stops the start, not the first request.
        with reading(f"{model.path} failed its trial request"):
            model.network.logits(model.encoder.encode(parse_request(trial)).prompts)
    if settings.cache_tokens:  # Only now, so that it holds no trial.
        _add_caches(list(backbones.values()), settings.cache_tokens)
    return HeadScorer(models, settings)


def _add_caches(backbones: Sequence[Backbone], tokens: int) -> None:
    able = [backbone for backbone in backbones if backbone.sharing is Sharing.WINDOWS]
    if not able:
        raise SetupError("--cache-tokens needs a model on a T5 encoder, as the bundled ones are.")
    for backbone in able:
        backbone.cache = StateCache(tokens)


def _backbone_files(source: Source) -> list[Path]:
    return [source.snapshot / "config.json", *sorted(source.snapshot.glob("model*.safetensors"))]


def _tiny_config(given: Location | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    text = os.fspath(given)
    with reading("--tiny"):
        return dict(parse_json(text if text.lstrip().startswith("{") else Path(text).read_bytes()))


def _network(source: Source, backbone: Backbone, adapter_name: str, *, merge: bool) -> Network:
    if source.head:
        head = head_files.load_head(source.head, backbone)
    else:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            head = SchemaHead(_RANDOM_HEAD, backbone.hidden_size, ["final"]).to(backbone.device)
    if source.adapter is None:
        return Network(backbone, head)
    adapters.attach_adapter(backbone, source.adapter, adapter_name)
    if merge:
        adapters.merge_adapter(backbone, adapter_name)
    return Network(backbone, head, None if merge else adapter_name)


def source_encoder(source: Source, backbone: Backbone, head: SchemaHead, *, isolate: bool) -> tuple[Encoder, object]:
    """The model's encoder, and the settings that decide its prompts."""
    if (manifest := source.manifest) and manifest.template:
        wording = manifest.template.model_dump(exclude_defaults=True)
        if manifest.questions:
            # As a list, because the order of questions and options decides the rows of the linear term.
            wording["questions"] = [entry.question.model_dump_json() for entry in manifest.questions.values()]
        return trained_encoder(manifest.template, backbone, source.tokenizer, manifest.questions), wording
    preview = head_files.read_head_config(source.head).preview if source.head else True
    encoder = joint_encoder(
        backbone, source.tokenizer, max_nodes=head.sizes.max_nodes, preview=preview, isolate=isolate
    )
    return encoder, {"preview": preview, "isolate": isolate}


def _served(source: Source, network: Network, settings: Settings) -> ServedModel:
    manifest, backbone = source.manifest, network.backbone
    encoder, wording = source_encoder(source, backbone, network.head, isolate=settings.isolate_questions)
    if manifest:
        description, released, temperatures = manifest.description, manifest.release_date, manifest.temperature_by_type
    else:
        description = f"A schema-v1 head on a {backbone.module.config.model_type} backbone."
        # A checkpoint states no date, so its files' date stands in.
        released = date.fromtimestamp((source.head or source.tokenizer).stat().st_mtime)
        temperatures = {}

    small = [source.head / head_files.WEIGHTS_FILE] if source.head else []
    small += [source.adapter / adapters.WEIGHTS_FILE] if source.adapter else []
    tiny = None if settings.tiny is None else _tiny_config(settings.tiny)
    shards = _backbone_files(source)[1:] if tiny is None else []
    mark = fingerprint(json.dumps([wording, network.head.taps, tiny], sort_keys=True), small, shards)

    warnings = [] if tiny is None else ["This model has random weights, for tests. Its answers mean nothing."]
    if settings.temperature_file is not None:
        stored = read_temperature_file(Path(settings.temperature_file))
        temperatures = stored.temperature_by_type
        if stored.fingerprint not in (None, mark):
            warnings.append(
                f"The temperature file was fitted on the model {stored.fingerprint}, but this is {mark}. Fit it again."
            )
            _log.warning(warnings[-1])
    # A fixed-label model is asked its own questions, whose features it then keeps.
    known = {key: entry.question.model_dump() for key, entry in manifest.questions.items()} if manifest else {}
    return ServedModel(
        name=source.name,
        path=source.path,
        root=source.root,
        description=description,
        release_date=released,
        encoder=encoder,
        network=network,
        temperatures=temperatures,
        fingerprint=mark,
        warnings=tuple(warnings),
        trial_questions=known or {"q": {"type": "noul"}},
    )
