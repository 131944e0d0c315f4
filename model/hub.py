"""Finds a model's files: a local folder as it is, a huggingface.co repository in the download cache."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from huggingface_hub import constants, get_cached_repo_tree, snapshot_download
from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils.tqdm import tqdm

from schema_head.model.folder import BackboneSource
from schema_head.protocol import SetupError, reading

# Weights in any other format would be unpickled, and code is never run.
_SMALL, _WEIGHTS = ["*.json", "*.jinja"], ["*.safetensors"]
# Some repositories hold their weights a second time, for other runtimes.
_UNWANTED = ["onnx/*", "openvino/*", "consolidated*", "original/*"]

_log = logging.getLogger("schema_head")


class _DownloadBar(tqdm):
    """A progress bar that is drawn only if there are bytes to fetch, and so never for files in the cache."""

    unsaid: ClassVar[list[str]] = []  # The repository, until the log has named it. A log gets no bar.

    def __init__(self, *args: Any, **given: Any) -> None:
        self.unit_is_bytes = given.get("unit") == "B"
        given |= {"delay": 0.5} if self.unit_is_bytes else {"disable": True}
        super().__init__(*args, **given)  # type: ignore[no-untyped-call]

    def refresh(self, *args: Any, **given: Any) -> None:
        if self.total and self.unit_is_bytes:
            with suppress(IndexError):
                _log.warning(
                    "Downloading %s from huggingface.co, once, into %s.", self.unsaid.pop(), constants.HF_HUB_CACHE
                )
            super().refresh(*args, **given)


def locate(name: str, revision: str | None = None, *, weights: bool = True) -> Path:
    """The folder that holds a model's files. With no revision, a whole copy in the cache is used without the network.

    `name` may end in @REVISION. A `revision` that is given apart goes before that one.
    """
    if Path(name).is_dir():
        return Path(name)
    repository, pinned, named = name.partition("@")
    if repository.count("/") != 1 or name.startswith((".", "/", "~")):
        raise SetupError(f"{name} is not a folder.")
    if pinned and not named:
        raise SetupError(f"{name} names no revision. Give a commit, tag or branch after the @.")
    download = partial(
        snapshot_download,
        repository,
        revision=revision or named or None,
        allow_patterns=_SMALL + _WEIGHTS * weights,
        ignore_patterns=_UNWANTED,
        tqdm_class=type("Bar", (_DownloadBar,), {"unsaid": [repository] * weights}),
    )
    failure = f"{name} is not a folder, and could not be downloaded from huggingface.co"
    with reading(failure):
        if not (revision or named):
            with suppress(CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
                get_cached_repo_tree(repository)  # Without this listing, a copy that lacks files would pass for whole.
                return Path(download(local_files_only=True))
            failure += _cached_commits(repository)
    with reading(failure):
        return Path(download())


def fetch_weights(name: str, snapshot: Path) -> None:
    """Adds the weights to what `locate` gave without them. The cache names a snapshot after its commit."""
    if not Path(name).is_dir():
        locate(name, snapshot.name)


def _cached_commits(repository: str) -> str:
    """Names the cached commits, for an error. One that was fetched by its hash is not known to be the latest."""
    snapshots = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"), "snapshots")
    names = [f"{repository}@{path.name}" for path in sorted(snapshots.glob("*"))]
    return f" (the cache has files of {', '.join(names)})" if names else ""


def pin(name: str, snapshot: Path) -> BackboneSource:
    """The absolute path, or the repository and commit, that finds the same files again from anywhere."""
    if Path(name).is_dir():
        return BackboneSource(name=str(snapshot.resolve()))
    return BackboneSource(name=name.partition("@")[0], revision=snapshot.name)
