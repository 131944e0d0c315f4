"""Trains a fixed-label model with train-head, and scores it with eval-head.

python -m benchmarks.labels train.csv test.csv [--out-of-scope other.csv] [train-head flags]

The files have the columns `text` and `category`, as Banking77 does. With --tag-separator they have `tags` instead, as
NLU++ does, where an empty cell means that no tag applies.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import eval_head

Rows = list[dict[str, str]]


def read_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: Rows) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return path


def train(table: Path, model: Path, *flags: str) -> str:
    """Runs train-head in a process of its own, and describes the time and memory that it took."""
    command = [Path(sys.executable).with_name("train-head"), table, "--text-column=text", f"--output={model}", *flags]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(list(map(str, command))).pid, 0)
    if status:
        sys.exit("Training failed.")
    return f"Training took {(time.perf_counter() - started) / 60:.1f} minutes and {usage.ru_maxrss / 1e6:.2f} GB."


def scored(table: Path, model: Path | str, run: Path, *flags: str) -> Any:
    if eval_head.main([str(table), "--text-column=text", f"--model={model}", f"--output={run}", *flags]):
        sys.exit("Scoring failed.")
    return json.loads((run / "report.json").read_bytes())


def _scope_scores(run: Path) -> list[float]:
    lines = map(json.loads, (run / "predictions.jsonl").read_text(encoding="utf-8").splitlines())
    return sorted(line["response"]["answers"]["category"]["x_out_of_scope_score"] for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--out-of-scope", type=Path, metavar="FILE", help="texts to which no label applies")
    args, flags = parser.parse_known_args()
    column = "tags" if any(flag.startswith("--tag-separator") for flag in flags) else "category"
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name, "model")
        first, second = (
            write_rows(folder / f"{part}.csv", [row | {column: row[column] or "none"} for row in read_rows(path)])
            for part, path in (("train", args.train), ("test", args.test))
        )
        lines = [train(first, model, f"--label-column={column}", *flags)]
        report = scored(second, model, folder / "run")
        if tags := report.get("tags"):
            lines.append(f"Micro F1 {tags['micro_f1']:.1%}, macro F1 {tags['macro_f1']:.1%}")
        else:
            figures, scope = report["overall"]["clean"], report["out_of_scope"][column]
            flagged = scope["flagged"] / scope["n"]
            lines.append(f"Accuracy {figures['acc']:.1%}, ECE {figures['ece']:.3f}, {flagged:.1%} flagged out of scope")
        if args.out_of_scope:
            texts = write_rows(folder / "other.csv", [{"text": row["text"]} for row in read_rows(args.out_of_scope)])
            scored(texts, model, folder / "other")
            inside, outside = _scope_scores(folder / "run"), _scope_scores(folder / "other")
            for whose, line in (("the model's line", 1), ("the line that flags 5%", inside[len(inside) * 95 // 100])):
                lines.append(f"Caught at {whose}: {sum(score > line for score in outside) / len(outside):.1%}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
