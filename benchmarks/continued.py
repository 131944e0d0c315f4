"""What `train-head --from base@1` gains on a task: it trains on a file's first records, and is scored on the next.

python -m benchmarks.continued records.jsonl [train-head flags]
"""

import argparse
import json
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
    args, flags = parser.parse_known_args()
    lines = list(read_lines(args.records, "utf-8"))
    with tempfile.TemporaryDirectory() as name:
        train, test, model = (Path(name, part) for part in ("train.jsonl", "test.jsonl", "model"))
        train.write_text("".join(lines[:TRAIN_RECORDS]), encoding="utf-8")
        test.write_text("".join(lines[TRAIN_RECORDS:][:TEST_RECORDS]), encoding="utf-8")
        started = time.perf_counter()
        train_head.main([str(train), "--from=base@1", f"--output={model}", *flags])
        results = [f"Training took {(time.perf_counter() - started) / 60:.1f} minutes."]
        for when, scored in (("Before", "base"), ("After", model)):
            eval_head.main([str(test), f"--model={scored}", f"--output={Path(name, when)}"])
            figures = json.loads(Path(name, when, "report.json").read_bytes())["overall"]["clean"]
            results.append(f"{when}: {figures['acc']:.1%} of {figures['n']}, ECE {figures['ece']:.3f}")
    print("\n".join(results))


if __name__ == "__main__":
    main()
