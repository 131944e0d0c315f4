"""Finds the models that settings name, tells the kind of each, and loads them."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from schema_head.model import folder, head_source, pretrained
from schema_head.model.backbones.loading import CONFIG_FILE
from schema_head.model.backbones.shared import Backbones
from schema_head.model.fingerprint import fingerprint
from schema_head.model.hub import locate
from schema_head.model.int8 import has_int8
from schema_head.model.memory import NoRoom
from schema_head.model.predictor import Predictor
from schema_head.model.releases import BUNDLED, DEFAULT_MODEL, RELEASES, release_of
from schema_head.model.runtime import first_line, free_memory, quietly
from schema_head.model.settings import BUNDLED_PREFIX, Bundled, Location, ModelSettings, Stored
from schema_head.protocol import SetupError, parse_request, reading

REFERENCE_NAME = "standardthinking/standard-schema-8b"  # What the published server calls any --snapshot.
_MODEL_FILES = (folder.MANIFEST_FILE, f"{folder.HEAD_FOLDER}/", CONFIG_FILE)  # A model's folder has one of them.

_log = logging.getLogger("schema_head")


class Files(Protocol):
    """A model's files, found and checked but not yet read."""

    def load(self, backbones: Backbones) -> Predictor: ...


def _model_folder(root: Path, settings: ModelSettings) -> Files | None:
    return _described(root, folder.read_manifest(root), settings) if (root / folder.MANIFEST_FILE).is_file() else None


def _described(root: Path, manifest: folder.Manifest, settings: ModelSettings) -> Files:
    if manifest.prompt:
        return pretrained.described(manifest, settings)
    return head_source.described(root, manifest, settings)


# Each kind of model is asked in turn, and gives None for a folder that is not its own.
KINDS: list[Callable[[Path, ModelSettings], Files | None]] = [
    _model_folder,
    head_source.checkpoint,
    pretrained.find,
]


@dataclass(frozen=True)
class Source:
    name: str
    path: str  # As the user gave it.
    root: Path
    files: Files
    revision: str | None = None  # The commit of a model from huggingface.co, whose weights wait for `fetch`.
    suits_int8: bool = False  # Whether --dtype auto may pick it.

    def fetch(self) -> None:
        if self.revision:
            locate(self.path, self.revision)

    def fingerprint(self, own: str) -> str:
        """Users' files hold the fingerprints of models with a head, so those get a revision only if it is named."""
        counts = "@" in self.path or isinstance(self.files, pretrained.Pretrained)
        return fingerprint(f"{own}@{self.revision}", [], []) if self.revision and counts else own

    @property
    def takes_adapter(self) -> bool:
        return isinstance(self.files, head_source.HeadFiles) and self.files.manifest is None


def find_sources(settings: ModelSettings) -> list[Source]:
    models = [_unambiguous(model) for model in settings.model]
    if len(models) > 1:
        for flag in ("snapshot", "head", "tokenizer", "tiny", "temperature_file"):
            if getattr(settings, flag) is not None:
                raise SetupError(f"--{flag.replace('_', '-')} belongs to one model, but {len(models)} are given.")
    if len(settings.served_model_name) > max(1, len(models)):
        raise SetupError("There are more served model names than models.")
    if not all(name.strip() for name in settings.served_model_name):
        raise SetupError("A served model name is blank.")
    names = dict(enumerate(settings.served_model_name))

    if not models and settings.names_model:
        given = settings.snapshot or (settings.tokenizer if settings.tiny is not None else None)
        if given is None:
            raise SetupError("--head needs --snapshot." if settings.tiny is None else "--tiny needs --tokenizer.")
        root = locate(path := os.fspath(given))
        revision = root.name if settings.tiny is None and not Path(path).is_dir() else None
        return [Source(names.get(0, REFERENCE_NAME), path, root, head_source.parts(root, settings), revision)]
    if settings.tiny is not None:
        raise SetupError("--tiny cannot be combined with --model.")
    sources = []
    for index, model in enumerate(models or [Bundled(DEFAULT_MODEL)]):
        try:
            sources.append(_find(model, names.get(index), settings))
        except pretrained.Unservable as cause:
            raise SetupError(f"{model} cannot be served: {cause}") from None
    if settings.adapter and (checkpoints := sum(source.takes_adapter for source in sources)) != 1:
        raise SetupError(f"--adapter belongs to one schema-v1 checkpoint, but {checkpoints} are given.")
    name, count = Counter(source.name for source in sources).most_common(1)[0]
    if count > 1:
        raise SetupError(f"{count} models are called {name}. Give each a --served-model-name.")
    return sources


def _unambiguous(model: Location) -> str:
    """The name to look up. One that fits both a bundled model and a model's folder is refused."""
    given = os.fspath(model)
    if isinstance(given, Bundled) or given.startswith(BUNDLED_PREFIX):
        return Bundled(given.removeprefix(BUNDLED_PREFIX))
    if not (release_of(given, ()) and any(Path(given, name).exists() for name in _MODEL_FILES)):
        return given
    if not isinstance(model, str):  # Path("./base") has lost its dot, and can only mean the folder.
        return f"./{given}"
    raise SetupError(
        f"{given} is both a bundled model and a folder here. "
        f"Write ./{given} for the folder, or {BUNDLED_PREFIX}{given} for the bundled model."
    )


def _find(given: str, name: str | None, settings: ModelSettings) -> Source:
    if version := release_of(given, settings.stored):
        release = RELEASES[version]
        if version != release_of(given, ()):
            _log.warning("Using %s, not the latest %s, because the stored file was made with it.", version, given)
        root, manifest = BUNDLED / release.weights, folder.read_manifest(BUNDLED / release.manifest)
        stored = settings.stored.get(release.fingerprint, Stored(dtype="int8"))
        # A named version never changes its answers, and a stored file keeps the type that it was made with.
        suits_int8 = release.keeps_answers_in_int8 and given != version and stored.dtype == "int8"
        files = _described(root, manifest, settings)
        return Source(name or stored.name or given, given, root, files, suits_int8=suits_int8)
    names = ", ".join(dict.fromkeys(one for key in RELEASES for one in (key.partition("@")[0], key)))
    if isinstance(given, Bundled):
        raise SetupError(f"{BUNDLED_PREFIX}{given} is not a bundled model ({names}).")
    if "/" not in given and not Path(given).is_dir():
        raise SetupError(f"{given} is neither a folder nor a bundled model ({names}).")
    root, local = locate(given, weights=False), Path(given).is_dir()
    name = name or (Path(os.path.abspath(given)).name if local else given)
    for kind in KINDS:
        if found := kind(root, settings):
            return Source(name, given, root, found, None if local else root.name)
    raise SetupError(f"{given} is not a model: it has none of {', '.join(_MODEL_FILES)}.")


def load_predictors(settings: ModelSettings) -> Sequence[tuple[Source, Predictor]]:
    """Loads each model and tries it. With --device auto, what an accelerator cannot hold or run goes to the CPU."""
    backbones, sources = Backbones(settings), find_sources(settings)
    device = backbones.device
    try:
        return _load(sources, backbones)
    except (SetupError, RuntimeError) as error:
        if settings.device != "auto" or device.type == "cpu" or not (fault := _device_fault(error)):
            raise
    _log.warning("Using the CPU, because the model cannot run on %s: %s", device, fault)
    del backbones
    free_memory()
    return _load(sources, Backbones(replace(settings, device="cpu")))


def _device_fault(error: BaseException) -> str:
    """What went wrong, if another device might do better. torch reports a device's failures as RuntimeError."""
    if isinstance(error, NoRoom):
        return error.figures
    cause = error.__cause__ if isinstance(error, SetupError) else error
    return first_line(cause) if isinstance(cause, RuntimeError) else ""


def _load(sources: Sequence[Source], backbones: Backbones) -> Sequence[tuple[Source, Predictor]]:
    loaded = []
    with quietly():
        for source in sources:
            if source.revision and (source.root / CONFIG_FILE).is_file():
                backbones.dtype_for(source.root, getattr(source.files, "auto_class", None))
            source.fetch()
            int8 = source.suits_int8 and backbones.settings.dtype == "auto" and has_int8(backbones.device)
            loaded.append((source, source.files.load(backbones.in_dtype("int8") if int8 else backbones)))
    backbones.prepare()
    for source, predictor in loaded:
        trial = {"state": "a", "questions": predictor.info.trial_questions, "options": {"permutations": 2}}
        with reading(f"{source.path} failed its trial request"):
            predictor.logits([predictor.encode(parse_request(trial))])
    return loaded
