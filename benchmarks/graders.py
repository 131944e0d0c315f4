"""Each grader's right and wrong verdicts on labelled rows.

python -m benchmarks.graders FILE... [--rows N] [--model NAME] [--dtype TYPE] [--by-source] [--swapped]

A file is JSON Lines, plain or gzipped, of {"source", "grader", "fields", "label"}. The fields are the arguments of
that method of `Grader`. Without --model, each grader uses its own default. The grader `relevance` has a `question`
and a `passage`, and a label of `refusal` is true if the answer declines. --swapped constructs rows for
`answer_relevance` from a file's questions and their references or answers.
"""

import argparse
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

import schema_head
from benchmarks.timing import Json
from benchmarks.workloads import read_rows
from schema_head import Grader, Rating, RequestError
from schema_head.model.runtime import tune_process


def _verdict(grader: Grader, row: Json) -> object:
    name, fields = row["grader"], row["fields"]
    if name == "relevance":
        return grader.context_relevance(fields["question"], fields["passage"]).passed
    result = getattr(grader, name)(**fields, **({"evidence": False} if name == "faithfulness" else {}))
    if name == "rubric":
        return result
    return result.winner if name == "preference" else result.passed != (name == "refusal")


def swapped(rows: Sequence[Json]) -> list[Json]:
    """Each question with its own answer, and with that of the other question which shares most of its words."""
    sound = (row["fields"] for row in rows if not (row["grader"] == "refusal" and row["label"]))
    answers = {fields["question"]: fields.get("reference") or fields["answer"] for fields in sound}
    words = {question: set(re.findall(r"\w{4,}", question.lower())) for question in answers}
    made = []
    for question, own in words.items():
        others = (other for other in answers if answers[other] != answers[question])
        nearest = max(others, key=lambda other: len(own & words[other]) / (len(own | words[other]) or 1))
        for answer, label in ((answers[question], True), (answers[nearest], False)):
            fields = {"question": question, "answer": answer}
            made.append({"source": "swapped", "grader": "answer_relevance", "fields": fields, "label": label})
    return made


def _line(name: str, pairs: list[tuple[object, object]]) -> str:
    if not (rated := [(label, said.score) for label, said in pairs if isinstance(said, Rating)]):
        return f"{name}: {_right(pairs)}"
    levels = [(label, getattr(said, "level", None)) for label, said in pairs]
    given = dict(sorted(Counter(level for _, level in levels if level is not None).items()))
    return f"{name}: {_right(levels)}; correlation {np.corrcoef(np.array(rated, float).T)[0, 1]:.2f}; levels {given}"


def _right(pairs: Sequence[tuple[object, object]]) -> str:
    labels, right = Counter(label for label, _ in pairs), Counter(label for label, said in pairs if said == label)
    each = ", ".join(f"{right[label]} of {labels[label]} labelled {label}" for label in sorted(labels, key=str))
    return f"{right.total()} of {len(pairs)} right ({each})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--model")
    parser.add_argument("--dtype", default="auto", help="with --model")
    parser.add_argument("--by-source", action="store_true")
    parser.add_argument("--swapped", action="store_true")
    args = parser.parse_args()
    tune_process()
    grader = Grader(schema_head.load(args.model, dtype=args.dtype) if args.model else None)
    for path in args.files:
        by_source = defaultdict(list)
        for row in islice(swapped(read_rows(path)) if args.swapped else read_rows(path), args.rows):
            try:
                said = _verdict(grader, row)
            except RequestError as error:  # It counts as wrong.
                said = None
                print(f"No verdict: {error}")
            by_source[row["source"]].append((row["label"], said))
        print(_line(path.name, [pair for pairs in by_source.values() for pair in pairs]), flush=True)
        for source, pairs in by_source.items() if args.by_source else ():
            print(_line(f"  {source}", pairs))


if __name__ == "__main__":
    main()
