"""Compares a model with the same model continued: it trains on a file's first records, and scores both on the next.

python -m benchmarks.continued records.jsonl [--from base] [train-head flags]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import eval_head
import train_head
from schema_head.data.text_files import read_lines

TRAIN_RECORDS, TEST_RECORDS = 1000, 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("records", type=Path)
    parser.add_argument("--from", dest="start", default="base")
    args, flags = parser.parse_known_args()
    lines = list(read_lines(args.records, "utf-8"))
    with tempfile.TemporaryDirectory() as name:
        train, test, model, run = (Path(name, part) for part in ("train.jsonl", "test.jsonl", "continued", "run"))
        train.write_text("".join(lines[:TRAIN_RECORDS]), encoding="utf-8")
        test.write_text("".join(lines[TRAIN_RECORDS:][:TEST_RECORDS]), encoding="utf-8")
        started = time.perf_counter()
        train_head.main([str(train), f"--from={args.start}", f"--output={model}", *flags])
        minutes = (time.perf_counter() - started) / 60
        # One run in one precision, so that both models are measured alike, on rows that neither was trained on.
        both = [f"--model={args.start}", f"--model={model}", "--dtype=float32"]
        if eval_head.main([str(test), *both, f"--output={run}"]):
            sys.exit("Scoring failed.")
        comparison = json.loads((run / "report.json").read_bytes())["comparison"]
    print(f"Training took {minutes:.1f} minutes.")
    for scored, figures in comparison["models"].items():
        print(f"{scored}: {figures['acc']:.1%} of {figures['n']}, ECE {figures['ece']:.3f}")


if __name__ == "__main__":
    main()
