"""Accuracy on labelled questions whose text is buried in a long state, against the same questions alone.

python -m benchmarks.long_states PUBLIC [--model NAME] [--cases N] [--lengths TOKENS...] [--no-read-all]

PUBLIC has the folders dev/ and train/, with a SOURCE.jsonl.gz of labelled requests for each dataset.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.timing import Json
from benchmarks.workloads import is_right, read_rows
from schema_head.model.runtime import tune_process
from schema_head.scoring.loading import load
from schema_head.scoring.settings import add_model_flags, settings_from

# By kind: its sources, each with the field that is buried, or None for the whole state.
BURIED: dict[str, list[tuple[str, str | None]]] = {
    "The question names its subject": [("boolq", None), ("condaqa", None), ("strategyqa", None)],
    "A short claim beside a long context": [
        ("fool_me_twice", "evidence"),
        ("begin_wow", "source"),
        ("scitail", "passage"),
    ],
    "One message among other text": [("snips", None), ("nlupp_hotels", None), ("legalbench_clauses", None)],
}
WHOLE = "The whole document"
WHOLE_SOURCE = "senti4sd"  # The bundled models were not trained on it, so its many training rows are unseen.
ALONE_TOKENS = 200  # Of a whole document that counts as short.
PLACES = {"start": 0.0, "middle": 0.5, "end": 1.0}
CHARACTERS_A_TOKEN = 3.6  # A little under the filler's own, so that 8,000 tokens stay within the limit.


@dataclass(frozen=True)
class Case:
    kind: str
    place: str
    question: Json
    state: Callable[[int], object]  # At a length in tokens. 0 gives it alone.


def _drawn(texts: list[str], characters: float, seed: int) -> list[str]:
    order = random.Random(seed).sample(texts, len(texts))
    return [text for text in order if (characters := characters - len(text) - 2) >= 0]


def _buried(state: Json | str, field: str | None, filler: list[str], place: float, seed: int, tokens: int) -> object:
    text = state if isinstance(state, str) else state[field or ""]
    parts = _drawn(filler, tokens * CHARACTERS_A_TOKEN - len(text), seed)
    parts.insert(round(place * len(parts)), text)
    return "\n\n".join(parts) if isinstance(state, str) else state | {field or "": "\n\n".join(parts)}


def _posts(texts: list[str], seed: int, tokens: int) -> str:
    return "\n\n".join(_drawn(texts, (tokens or ALONE_TOKENS) * 3, seed))  # Posts take more tokens than articles.


def cases(public: Path, count: int) -> Iterator[Case]:
    """Yields `count` cases of each kind, from the end of each file: the windows were tuned on rows from the start."""
    filler = [row["state"] for row in read_rows(public / "train" / "boolq.jsonl.gz")]
    for kind, sources in BURIED.items():
        for n in range(count):
            (source, field), turn = sources[n % len(sources)], n // len(sources)
            rows = read_rows(public / "dev" / f"{source}.jsonl.gz")
            row = [row for row in rows if isinstance(row["state"], dict) == bool(field)][-1 - turn]
            place = list(PLACES)[turn % len(PLACES)]
            state = partial(_buried, row["state"], field, filler, PLACES[place], n)
            yield Case(kind, place, next(iter(row["questions"].values())), state)

    asked = [
        (row["state"], *row["questions"].values()) for row in read_rows(public / "train" / f"{WHOLE_SOURCE}.jsonl.gz")
    ]
    scored = [(text, question) for text, question in asked if question["type"] == "score"]
    for n in range(count):
        question = [question for _, question in scored if question["label"] == n % 3][n]
        same = [text for text, other in scored if other["label"] == question["label"]]
        yield Case(WHOLE, "", question, partial(_posts, same * 2, n))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path)
    parser.add_argument("--cases", type=int, default=36, help="of each kind (default %(default)s)")
    parser.add_argument("--lengths", type=int, nargs="+", default=[0, 1000, 4000, 8000], help="0 is the text alone")
    parser.add_argument("--read-all", action=argparse.BooleanOptionalAction, default=True)
    add_model_flags(parser)
    args = parser.parse_args()
    tune_process()
    scorer, asked = load(settings_from(args)), list(cases(args.public, args.cases))
    table: dict[str, list[str]] = defaultdict(list)
    for tokens in args.lengths:
        right: dict[str, list[bool]] = defaultdict(list)
        for case in asked:
            body = {"state": case.state(tokens), "questions": {"q": case.question}}
            answers = scorer.score(body | {"options": {"read_all": args.read_all}})["answers"]
            hit = is_right(case.question, answers["q"])
            for group in [case.kind, *([f"Buried at the {case.place}", "All buried"] if case.place else [])]:
                right[group].append(hit)
        for group, hits in right.items():
            table[group].append(f"{sum(hits)} of {len(hits)}")
    print("| | " + " | ".join(f"{tokens:,} tokens" if tokens else "Alone" for tokens in args.lengths) + " |")
    for group in sorted(table, key=lambda group: (group.startswith(("All", "Buried")), group)):
        print(f"| {group} | {' | '.join(table[group])} |")


if __name__ == "__main__":
    main()
