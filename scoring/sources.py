"""Resolves settings into the files of each model, before any weights are read."""

import logging
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from model import folder, head_files
from model.hub import locate
from render import schema_v1
from render.errors import SetupError
from scoring.settings import Location, Settings

REFERENCE_NAME = "standardthinking/standard-schema-8b"  # What the published server calls any --snapshot.

_log = logging.getLogger("schema_head")


@dataclass(frozen=True)
class Source:
    name: str
    path: str  # As the user gave it.
    manifest: folder.Manifest | None  # A schema-v1 checkpoint has none.
    snapshot: Path  # With a random backbone, only its tokenizer and image settings are read.
    tokenizer: Path
    head: Path | None  # None: a random one, for a random backbone.
    adapter: Path | None
    root: Path | None = None  # The model folder, if it is one.


def find_sources(settings: Settings) -> list[Source]:
    models = [os.fspath(model) for model in settings.model]
    if len(models) > 1:
        for flag in ("snapshot", "head", "tokenizer", "tiny", "temperature_file"):
            if getattr(settings, flag) is not None:
                raise SetupError(f"--{flag.replace('_', '-')} belongs to one model, but {len(models)} are given.")
    if len(settings.served_model_name) > max(1, len(models)):
        raise SetupError("There are more served model names than models.")
    if not all(name.strip() for name in settings.served_model_name):
        raise SetupError("A served model name is blank.")
    names = dict(enumerate(settings.served_model_name))

    if not models and (settings.snapshot or settings.head or settings.tiny is not None):
        files = settings.snapshot or (settings.tokenizer if settings.tiny is not None else None)
        if files is None:
            raise SetupError("--head needs --snapshot." if settings.tiny is None else "--tiny needs --tokenizer.")
        return [_checkpoint(names.get(0, REFERENCE_NAME), os.fspath(files), locate(os.fspath(files)), settings)]
    if settings.tiny is not None:
        raise SetupError("--tiny cannot be combined with --model.")
    sources = [
        _model(model, names.get(index), settings) for index, model in enumerate(models or [folder.DEFAULT_MODEL])
    ]
    if settings.adapter and (checkpoints := sum(source.manifest is None for source in sources)) != 1:
        raise SetupError(f"--adapter belongs to one schema-v1 checkpoint, but {checkpoints} are given.")
    name, count = Counter(source.name for source in sources).most_common(1)[0]
    if count > 1:
        raise SetupError(f"{count} models are called {name}. Give each a --served-model-name.")
    return sources


def _model(given: str, name: str | None, settings: Settings) -> Source:
    bundled = sorted(path.parent.name for path in folder.BUNDLED.glob(f"*/{folder.MANIFEST_FILE}"))
    if given in bundled:
        root = folder.BUNDLED / given
    elif "/" in given or Path(given).is_dir():
        root = locate(given)
    else:
        raise SetupError(f"{given} is neither a folder nor a bundled model ({', '.join(bundled)}).")
    name = name or (Path(os.path.abspath(given)).name if Path(given).is_dir() else given)
    if not (root / folder.MANIFEST_FILE).is_file():
        if not settings.head and not (root / folder.HEAD_FOLDER).is_dir():
            raise SetupError(
                f"{given} is not a model: it has neither {folder.MANIFEST_FILE} nor {folder.HEAD_FOLDER}/."
            )
        return _checkpoint(name, given, root, settings)

    if settings.head:
        raise SetupError(f"{given} has its own head. --head is for a schema-v1 checkpoint.")
    manifest = folder.read_manifest(root)
    snapshot = _located(settings.snapshot) or locate(manifest.backbone.name, manifest.backbone.revision)
    adapter = root / folder.ADAPTER_FOLDER if manifest.has_adapter else None
    tokenizer = _located(settings.tokenizer) or snapshot
    return Source(name, given, manifest, snapshot, tokenizer, root / folder.HEAD_FOLDER, adapter, root)


def _checkpoint(name: str, given: str, root: Path, settings: Settings) -> Source:
    head = _located(settings.head) or (root / folder.HEAD_FOLDER if settings.tiny is None else None)
    if head and (template := head_files.read_head_config(head).head.template) != schema_v1.NAME:
        raise SetupError(f"{head} was trained on the template {template}. Give its model folder as --model.")
    if not settings.adapter and settings.tiny is None and (root / folder.ADAPTER_FOLDER).is_dir():
        _log.warning(
            "%s is not applied. If this checkpoint needs it, pass it as --adapter.", root / folder.ADAPTER_FOLDER
        )
    snapshot = _located(settings.snapshot) or root
    return Source(
        name, given, None, snapshot, _located(settings.tokenizer) or snapshot, head, _located(settings.adapter)
    )


def _located(given: Location | None) -> Path | None:
    return None if given is None else locate(os.fspath(given))
