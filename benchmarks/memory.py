"""Peak memory, each figure from a process of its own: the largest requests, a second model, more rows. Linux only.

python -m benchmarks.memory
"""

import contextlib
import io
import json
import multiprocessing
import resource
import shutil
import tempfile
from pathlib import Path

import eval_head
from benchmarks import workloads
from schema_head import load_scorer
from schema_head.model.releases import BUNDLED
from schema_head.model.runtime import tune_process

_FIXTURES = Path(__file__).parent.parent / "tests" / "fixtures"


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _evaluating(rows: int, scratch: str) -> float:
    data, questions = Path(scratch, f"{rows}.csv"), Path(scratch, "questions.json")
    with data.open("w") as file:
        file.write("text\n")
        file.writelines(f"Order {n} has not come. Please find it.\n" for n in range(rows))
    questions.write_text(json.dumps({"late": {"type": "noul", "instructions": "Is it late?"}}))
    flags = ["--questions", questions, "--output", Path(scratch, str(rows)), "--max-batch-requests", 64]
    flags += ["--tiny", _FIXTURES / "tiny.json", "--tokenizer", _FIXTURES / "checkpoint"]
    with contextlib.redirect_stdout(io.StringIO()):
        if eval_head.main([str(data), *map(str, flags)]):
            raise RuntimeError("The evaluation failed.")
    return _peak_megabytes()


def _serving(folders: list[Path]) -> float:
    tune_process()
    scorer, _ = load_scorer(model=folders, device="cpu")
    for folder in folders:
        scorer.score({"model": folder.name, "state": "A short message. " * 50, "questions": {"q": {"type": "noul"}}})
    return _peak_megabytes()


def _at_the_limit(name: str) -> float:
    tune_process()
    scorer, info = load_scorer(model=name, device="cpu")
    described = {f"item {n}": f"Anything to do with the item on shelf number {n}" for n in range(255)}
    question = {"q": {"type": "choice", "criteria": described}}
    longest, quick = workloads.state(scorer, info["context_length"]), {"read_all": False}
    scorer.score({"state": longest, "questions": question, "options": quick})
    scorer.score({"state": workloads.state(scorer, 1500), "questions": workloads.opinions(8), "options": quick})
    return _peak_megabytes()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [shutil.copytree(BUNDLED / "base", Path(scratch, name)) for name in ("first", "second")]
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
            for name in ("base", "large"):
                print(f"{name}, with the largest requests: {fresh.apply(_at_the_limit, [name]):.0f} MB")
            one, two = (fresh.apply(_serving, [folders[:count]]) for count in (1, 2))
            few, many = (fresh.apply(_evaluating, [rows, scratch]) for rows in (10_000, 100_000))
    print(f"Two models on one backbone against one: {two / one:.2f}x ({two:.0f} MB, {one:.0f} MB)")
    print(f"Evaluating 100,000 rows against 10,000: {many / few:.2f}x ({many:.0f} MB, {few:.0f} MB)")


if __name__ == "__main__":
    main()
