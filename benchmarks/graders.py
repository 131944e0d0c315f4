"""Each grader's right and wrong verdicts on labelled rows.

python -m benchmarks.graders FILE... [--rows N] [--model NAME] [--dtype TYPE] [--by-source]

A file is JSON Lines, plain or gzipped, of {"source", "grader", "fields", "label"}. The fields are the arguments of
that method of `Grader`. Without --model, each grader uses its own default.
"""

import argparse
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path

import schema_head
from benchmarks.timing import Json
from benchmarks.workloads import read_rows
from schema_head import Grader
from schema_head.model.runtime import tune_process

VERDICTS = {"faithfulness": "passed", "correctness": "passed", "preference": "winner", "rubric": "level"}


def _verdict(grader: Grader, row: Json) -> object:
    quickly = {"evidence": False} if row["grader"] == "faithfulness" else {}
    return getattr(getattr(grader, row["grader"])(**row["fields"], **quickly), VERDICTS[row["grader"]])


def _line(name: str, pairs: list[tuple[object, object]]) -> str:
    labels, right = Counter(label for label, _ in pairs), Counter(label for label, said in pairs if said == label)
    each = ", ".join(f"{right[label]} of {labels[label]} labelled {label}" for label in sorted(labels, key=str))
    return f"{name}: {right.total()} of {len(pairs)} right ({each})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--model")
    parser.add_argument("--dtype", default="auto", help="with --model")
    parser.add_argument("--by-source", action="store_true")
    args = parser.parse_args()
    tune_process()
    grader = Grader(schema_head.load(args.model, dtype=args.dtype) if args.model else None)
    for path in args.files:
        by_source = defaultdict(list)
        for row in islice(read_rows(path), args.rows):
            by_source[row["source"]].append((row["label"], _verdict(grader, row)))
        print(_line(path.name, [pair for pairs in by_source.values() for pair in pairs]), flush=True)
        for source, pairs in by_source.items() if args.by_source else ():
            print(_line(f"  {source}", pairs))


if __name__ == "__main__":
    main()
