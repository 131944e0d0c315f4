"""The memory of a process with two models on one backbone, against one with a single model. Linux only.

python -m benchmarks.memory
"""

import multiprocessing
import resource
import shutil
import tempfile
from pathlib import Path

from model.folder import BUNDLED, DEFAULT_MODEL
from model.runtime import tune_process
from scoring import load_scorer


def _peak_megabytes(folders: list[Path]) -> float:
    tune_process()
    scorer, _ = load_scorer(model=folders, device="cpu")
    for folder in folders:
        scorer.score({"model": folder.name, "state": "A short message. " * 50, "questions": {"q": {"type": "noul"}}})
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [shutil.copytree(BUNDLED / DEFAULT_MODEL, Path(scratch, name)) for name in ("first", "second")]
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
            one, two = (fresh.apply(_peak_megabytes, [folders[:count]]) for count in (1, 2))
    print(f"Peak resident memory, two models against one: {two / one:.2f}x ({two:.0f} MB, {one:.0f} MB)")


if __name__ == "__main__":
    main()
