"""A short hash that changes when a model's weights or wording do."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

# A backbone has gigabytes, so it is read at evenly spaced places: one in every 4 MB of a 16 GB model.
_SAMPLES = 4096
_SAMPLE_BYTES = 256


def fingerprint(wording: str, whole: Iterable[Path], sampled: Iterable[Path]) -> str:
    digest = hashlib.sha256(wording.encode())
    for path in whole:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    shards = list(sampled)
    stride = max(_SAMPLE_BYTES, sum(map(os.path.getsize, shards)) // _SAMPLES)
    for path in shards:
        with path.open("rb", buffering=0) as file:
            for offset in range(0, path.stat().st_size, stride):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


def at_commit(own: str, commit: str | None) -> str:
    """A model's fingerprint, joined with the commit that it was downloaded at, if it was."""
    return fingerprint(f"{own}@{commit}", [], []) if commit else own
