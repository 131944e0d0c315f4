"""How well a model tells texts' topics in each language, even in those that it would refuse.

python -m benchmarks.languages TABLE... [--model NAME] [--each ROWS] [--nouls]

A table is one of SIB-200's, or messages.csv here: short support messages, model-written and model-labelled.
"""

import argparse
import csv
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from schema_head import HeadScorer, load_scorer
from schema_head.protocol import parse_request

Row = dict[str, str]


def sample(paths: Sequence[Path], each: int, skip: int) -> dict[str, list[Row]]:
    """For each language, `each` rows of every topic, after the first `skip`."""
    by_topic = defaultdict(list)
    for path in paths:
        with path.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                by_topic[row["language"], row["category"]].append(row)
    found: dict[str, list[Row]] = defaultdict(list)
    for (language, _), rows in sorted(by_topic.items()):
        found[language] += rows[skip : skip + each]
    return found


def asked(rows: Sequence[Row], *, nouls: bool) -> Iterator[tuple[dict[str, Any], str]]:
    """Each row's request and its right answer. Every other noul names a wrong topic."""
    topics, rng = sorted({row["category"] for row in rows}), random.Random(0)
    for at, row in enumerate(rows):
        right = row["category"]
        question: dict[str, Any] = {"type": "choice", "instructions": "What is the topic of the text?"}
        question["criteria"] = dict.fromkeys(topics)
        if nouls:
            topic = rng.choice([other for other in topics if other != right]) if at % 2 else right
            question = {"type": "noul", "instructions": f"Is the text about {topic}?"}
            right = str(topic == right).lower()
        yield {"state": row["text"], "questions": {"q": question}}, right


def count_right(scorer: HeadScorer, rows: Sequence[Row], *, nouls: bool) -> int:
    predictor, count = scorer.models[0].predictor, 0
    for body, right in asked(rows, nouls=nouls):
        encoded = predictor.encode(request := parse_request(body))
        (logits,) = predictor.logits([encoded]).by_request[encoded]
        count += list(request.questions["q"].options)[logits[0].argmax()] == right
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="with the columns text, category and language")
    parser.add_argument("--model")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--each", type=int, default=5, help="rows of each topic in each language")
    parser.add_argument("--skip", type=int, default=0, help="rows of each topic to pass over first")
    parser.add_argument("--nouls", action="store_true", help="ask whether a row is about one topic")
    args = parser.parse_args()
    scorer, _info = load_scorer(model=args.model, dtype=args.dtype)
    for language, rows in sample(args.tables, args.each, args.skip).items():
        print(f"{language}: {count_right(scorer, rows, nouls=args.nouls)} of {len(rows)}", flush=True)


if __name__ == "__main__":
    main()
