"""Decides, from the flags alone, what is loaded. Nothing later chooses another model. It imports no torch."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from schema_head.model import folder
from schema_head.model.files import read_settings
from schema_head.model.folder import BackboneSource, Manifest
from schema_head.model.hub import fetch_weights, locate
from schema_head.model.legacy.versions import RETIRED, how_to_get
from schema_head.model.releases import BUNDLED, DEFAULT_MODEL, RELEASES, how_to_load
from schema_head.model.remote.address import Address, parse_address
from schema_head.model.remote.server import Server, connect
from schema_head.model.settings import (
    BUNDLED_PREFIX,
    ENGINE_KEY_VARIABLE,
    ESCALATION_KEY_VARIABLE,
    Bundled,
    Calling,
    Location,
    ModelSettings,
    is_url,
)
from schema_head.protocol import SetupError, parse_json, reading

REFERENCE_NAME = "standardthinking/standard-schema-8b"  # What the published server calls any --snapshot.
MODEL_FILES = (folder.MANIFEST_FILE, f"{folder.HEAD_FOLDER}/", "config.json")  # A model's folder has one of them.
ESCALATION_RETRIES = 2  # The first model's answer can stand, so it is not worth minutes of waiting.

Stored = Mapping[str, str | None]  # For each fingerprint in the user's stored files, the type that its model ran in.

_log = logging.getLogger("schema_head")


class TemperatureFile(BaseModel, frozen=True):
    temperature_by_type: folder.Temperatures
    fingerprint: str | None = None  # Of the model that it was fitted on.
    dtype: str | None = None  # In which that model ran.


@dataclass(frozen=True)
class Spec:
    """One model to load: its name, weights, precision, device and temperatures."""

    name: str  # What requests call it.
    given: str  # What the user called it. A URL is without its key.
    root: Path  # Its folder. One from huggingface.co has no weights until it is loaded. A server has none.
    backbone: BackboneSource  # Of a model that is served as it was published, itself.
    commit: str | None = None  # Of a model from huggingface.co.
    manifest: Manifest | None = None  # Of a model folder.
    head: Path | None = None
    adapter: Path | None = None
    tokenizer: Path | None = None  # If it is not the backbone's.
    tiny: Mapping[str, Any] | None = None  # The configuration of a random backbone, in place of its weights.
    fingerprint: str | None = None  # Known before loading only for a bundled model, or a server's.
    temperatures: TemperatureFile | None = None
    device: str = "auto"
    dtype: str = "auto"
    prefers_int8: bool = False  # Whether `auto` means int8 where the device has it.
    merge: bool = True
    memory_cap_bytes: float = 0
    isolate_questions: bool = False
    server: Server | None = None  # Of a model that a URL names.

    @cached_property
    def snapshot(self) -> Path:
        """The backbone's folder. Only its small files are downloaded here."""
        return locate(self.backbone.name, self.backbone.revision, weights=False)

    @property
    def tokenizer_folder(self) -> Path:
        return self.tokenizer or self.snapshot

    def fetch(self) -> None:
        """Downloads the weights in the model's own folder, if that is on huggingface.co."""
        if self.commit:
            fetch_weights(self.given, self.root)

    def check_temperatures(self, fingerprint: str | None) -> None:
        """Refuses a temperature file that was fitted on another model than the one with this fingerprint."""
        fitted = self.temperatures.fingerprint if self.temperatures else None
        if fitted and fingerprint and fitted != fingerprint:
            raise SetupError(
                f"The temperature file was fitted on another model, with the fingerprint {fitted}, but {self.given} "
                f"has {fingerprint}. {how_to_load(fitted) or 'Use that model.'} "
                "Or fit the file again with eval-head --calibrate."
            )


@dataclass(frozen=True)
class Choice:
    models: tuple[Spec, ...]
    second: Spec | None = None  # That of --escalate-to. It may be one of `models`.

    @property
    def runs_here(self) -> bool:
        """Whether any of the models is loaded into this process. If none is, torch is not imported."""
        return any(spec and not spec.server for spec in (*self.models, self.second))


def choose(settings: ModelSettings, stored: Stored | None = None) -> Choice:
    """What the flags load. A bundled model's plain name keeps the version and type of a file that was made with it."""
    file, stored = None, stored or {}
    if settings.temperature_file is not None:
        file = read_settings(Path(settings.temperature_file), TemperatureFile)
        stored = {file.fingerprint: file.dtype, **stored} if file.fingerprint else stored
    models = [replace(spec, temperatures=file) for spec in _models(settings, stored)]
    models[0].check_temperatures(models[0].fingerprint)  # Before gigabytes are downloaded in vain.
    if (to := settings.escalate_to) is None:
        return Choice(tuple(models))
    if is_url(to):
        second = _second_server(parse_address(to), models, settings.calling)
    else:
        (second,) = _models(ModelSettings(model=[to], device=settings.device, dtype=settings.dtype), stored)
        second = next((spec for spec in models if spec.given == second.given), second)
    if models == [second]:
        raise SetupError(
            f"--escalate-to {second.given} is the model that answers first. Name another, or give --model."
        )
    if second not in models and any(spec.name == second.name for spec in models):
        raise SetupError(f"2 models are called {second.name}. Give the first another --served-model-name.")
    return Choice(tuple(models), second)


def _models(settings: ModelSettings, stored: Stored) -> list[Spec]:
    _check_flags(settings)
    if settings.names_model and not settings.model:
        found = [_from_parts(settings)]
    else:
        found = [
            _remote(address, settings)
            if (address := _address(model))
            else _with_parts(_named(_unambiguous(model), stored), settings)
            for model in settings.model or [Bundled(DEFAULT_MODEL)]
        ]
    if settings.adapter and (checkpoints := sum(bool(spec.adapter and not spec.manifest) for spec in found)) != 1:
        raise SetupError(f"--adapter belongs to one schema-v1 checkpoint, but {checkpoints} are given.")
    names = [*settings.served_model_name, *(spec.name for spec in found[len(settings.served_model_name) :])]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise SetupError(f"{count} models are called {name}. Give each a --served-model-name.")
    how = {key: getattr(settings, key) for key in ("device", "dtype", "merge", "memory_cap_bytes", "isolate_questions")}
    return [replace(spec, name=name, **how) for spec, name in zip(found, names, strict=True)]


def _check_flags(settings: ModelSettings) -> None:
    for flag in ("snapshot", "head", "tokenizer", "tiny", "temperature_file"):
        if (count := len(settings.model)) > 1 and getattr(settings, flag) is not None:
            raise SetupError(f"--{flag.replace('_', '-')} belongs to one model, but {count} are given.")
    if len(settings.served_model_name) > max(1, count):
        raise SetupError("There are more served model names than models.")
    if not all(name.strip() for name in settings.served_model_name):
        raise SetupError("A served model name is blank.")
    if settings.tiny is not None and count:
        raise SetupError("--tiny cannot be combined with --model.")


def _address(model: Location) -> Address | None:
    return parse_address(model) if isinstance(model, str) and is_url(model) else None


def _remote(address: Address, settings: ModelSettings) -> Spec:
    """The model at a URL of --model. A key that is given apart from its URL must be meant for one address."""
    for flag in ("snapshot", "head", "tokenizer"):
        if getattr(settings, flag):
            raise SetupError(f"{address} is another server, so --{flag} does not apply.")
    key = os.environ.get(ENGINE_KEY_VARIABLE, "") if settings.calling.key is None else settings.calling.key
    keyless = dict.fromkeys(one.root for one in map(_address, settings.model) if one and not one.login)
    if key and len(keyless) > 1:
        raise SetupError(
            f"One key is given for {' and '.join(keyless)}. Put each server's key in its own URL instead, as in "
            "https://:KEY@HOST."
        )
    return _connected(address, replace(settings.calling, key=key))


def _second_server(address: Address, models: Sequence[Spec], calling: Calling) -> Spec:
    """The model at the URL of --escalate-to. It is sent no key but its own."""
    if served := next((spec for spec in models if spec.given == str(address)), None):
        return served
    key, retries = os.environ.get(ESCALATION_KEY_VARIABLE, ""), min(calling.retries, ESCALATION_RETRIES)
    spec = _connected(address, replace(calling, key=key, lends_key=False, retries=retries))
    return replace(spec, name=f"remote:{spec.name}")


def _connected(address: Address, calling: Calling) -> Spec:
    """Tries a server's model now, because only its answer tells its name and fingerprint."""
    server = connect(address, calling)
    name, fingerprint = address.model or str(server.identity["model"]), server.fingerprint(server.identity)
    return Spec(name, str(address), Path(os.devnull), BackboneSource(name=name), fingerprint=fingerprint, server=server)


def _versions(name: str) -> Sequence[str]:
    """The bundled versions that a name may mean, the latest first."""
    return [version for version in reversed(RELEASES) if name in (version, version.partition("@")[0])]


def _unambiguous(model: Location) -> str:
    """The name to look up. One that fits both a bundled model and a model's folder is refused."""
    given = os.fspath(model)
    if isinstance(given, Bundled) or given.startswith(BUNDLED_PREFIX):
        return Bundled(given.removeprefix(BUNDLED_PREFIX))
    if not (_versions(given) and any(Path(given, name).exists() for name in MODEL_FILES)):
        return given
    if not isinstance(model, str):  # Path("./base") has lost its dot, and can only mean the folder.
        return f"./{given}"
    raise SetupError(
        f"{given} is both a bundled model and a folder here. "
        f"Write ./{given} for the folder, or {BUNDLED_PREFIX}{given} for the bundled model."
    )


def _named(given: str, stored: Stored) -> Spec:
    """The model that one --model names, before the other flags are applied."""
    if versions := _versions(given):
        version = next((one for one in versions if RELEASES[one].fingerprint in stored), versions[0])
        if version != versions[0]:
            _log.warning("Using %s, not the latest %s, because the stored file was made with it.", version, given)
        release = RELEASES[version]
        # A named version never changes its answers, and a stored file keeps the type that it was made with.
        int8 = release.keeps_answers_in_int8 and given != version and stored.get(release.fingerprint, "int8") == "int8"
        spec = replace(_located(str(BUNDLED / release.folder)), name=given, given=given)
        return replace(spec, fingerprint=release.fingerprint, prefers_int8=int8)
    if isinstance(given, Bundled) or ("/" not in given and not Path(given).is_dir()):
        if given in RETIRED:
            raise SetupError(how_to_get(given))
        names = ", ".join(dict.fromkeys(one for key in RELEASES for one in (key.partition("@")[0], key)))
        what = f"{BUNDLED_PREFIX}{given} is not" if isinstance(given, Bundled) else f"{given} is neither a folder nor"
        raise SetupError(f"{what} a bundled model ({names}).")
    return _located(given)


def _located(given: str) -> Spec:
    """A folder, or a repository on huggingface.co at the commit that it has now."""
    root = locate(given, weights=False)
    name, commit = (Path(os.path.abspath(given)).name, None) if Path(given).is_dir() else (given, root.name)
    return Spec(name, given, root, BackboneSource(name=given, revision=commit), commit)


def _with_parts(spec: Spec, settings: ModelSettings) -> Spec:
    """Adds the parts that the model's folder and the flags name, and refuses flags that do not apply to it."""
    root = spec.root
    manifest = folder.read_manifest(root) if (root / folder.MANIFEST_FILE).is_file() else None
    if not manifest and (settings.head or (root / folder.HEAD_FOLDER).is_dir()):
        return _checkpoint(spec, settings)
    has_head = manifest and not manifest.prompt
    if has_head and settings.head:
        raise SetupError(f"{root} has its own head. --head is for a schema-v1 checkpoint.")
    for flag in () if has_head else ("head" if manifest else "snapshot", "tokenizer"):
        if getattr(settings, flag):
            raise SetupError(f"{spec.given} cannot be served: it has no schema head, so --{flag} does not apply.")
    if not manifest:
        return spec
    return replace(
        spec,
        manifest=manifest,
        backbone=_source(settings.snapshot) or manifest.backbone,
        head=root / folder.HEAD_FOLDER if has_head else None,
        adapter=root / folder.ADAPTER_FOLDER if manifest.has_adapter else None,
        tokenizer=_path(settings.tokenizer),
        fingerprint=None if settings.snapshot else spec.fingerprint,
    )


def _from_parts(settings: ModelSettings) -> Spec:
    """The checkpoint that --snapshot, --head or --tiny gives without --model, as the published server takes them."""
    given = settings.snapshot or (settings.tokenizer if settings.tiny is not None else None)
    if given is None:
        raise SetupError("--head needs --snapshot." if settings.tiny is None else "--tiny needs --tokenizer.")
    spec = replace(_located(os.fspath(given)), name=REFERENCE_NAME)
    if settings.tiny is not None:
        spec = replace(spec, tiny=_tiny(settings.tiny), commit=None)
    return _checkpoint(spec, replace(settings, snapshot=None))


def _checkpoint(spec: Spec, settings: ModelSettings) -> Spec:
    """A schema-v1 checkpoint, of which the flags may name any part."""
    if not settings.adapter and spec.tiny is None and (unused := spec.root / folder.ADAPTER_FOLDER).is_dir():
        _log.warning("%s is not applied. If this checkpoint needs it, pass it as --adapter.", unused)
    return replace(
        spec,
        backbone=_source(settings.snapshot) or spec.backbone,
        head=_path(settings.head) or (spec.root / folder.HEAD_FOLDER if spec.tiny is None else None),
        adapter=_path(settings.adapter),
        tokenizer=_path(settings.tokenizer),
    )


def _tiny(given: Location | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    text = os.fspath(given)
    with reading("--tiny"):
        return dict(parse_json(text if text.lstrip().startswith("{") else Path(text).read_bytes()))


def _source(given: Location | None) -> BackboneSource | None:
    return None if given is None else BackboneSource(name=os.fspath(given))


def _path(given: Location | None) -> Path | None:
    return None if given is None else locate(os.fspath(given))
