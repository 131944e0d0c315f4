"""How far int8 moves a model's probabilities from those in float32.

python -m benchmarks.precision FILE... [--model NAME] [--rows N] [--longest CHARACTERS] [--q8]

The files hold requests. Their first questions are taken from each file in turn. --q8 measures llama.cpp's Q8_0 too, on
the same tokens and with the same temperatures. It is for `xl`, and needs llama.cpp on the PATH.
"""

import argparse
import statistics
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import httpx2
import numpy as np

from benchmarks.llama import completion, in_q8
from benchmarks.timing import Json, largest_gap
from benchmarks.workloads import read_rows
from schema_head import HeadScorer, load_scorer
from schema_head.model.kinds.language import LanguagePredictor
from schema_head.model.predictor import Logits
from schema_head.model.runtime import free_memory, tune_process
from schema_head.render.chat import ChatEncoder

LISTED_TOKENS = 200  # A label that is not among them counts as impossible.


def sample(paths: Sequence[Path], longest: int) -> Iterator[Json]:
    def short(path: Path) -> Iterator[Json]:
        bodies = (
            {"state": row["state"], "questions": dict(islice(row["questions"].items(), 1))} for row in read_rows(path)
        )
        return (body for body in bodies if len(str(body)) <= longest)

    return (body for turn in zip_longest(*map(short, paths)) for body in turn if body)


def through_llama(scorer: HeadScorer, http: httpx2.Client, body: Json) -> Json:
    """The response that the scorer gives from llama-server's logits."""
    plan = scorer.plan(body)
    predictor, (prompt,) = plan.model.predictor, plan.encoded.prompts
    assert isinstance(predictor, LanguagePredictor) and isinstance(predictor.encoder, ChatEncoder)
    found, spellings = completion(http, prompt.ids, LISTED_TOKENS), list(predictor.encoder.labels.values())
    logits = [np.logaddexp.reduce([found.get(one, -99) for one in spellings[at]]) for at in prompt.questions[0].labels]
    return scorer.respond(plan, Logits({plan.encoded: [np.array([logits])]}, 0, 0)).wire()


def moves(name: str, rounded: Sequence[Json], exact: Sequence[Json]) -> str:
    gaps = list(map(largest_gap, rounded, exact))
    return f"{name}: mean move {statistics.mean(gaps):.4f}, largest {max(gaps):.3f}, on {len(gaps)} questions"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default="large")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--longest", type=int, default=500)
    parser.add_argument("--q8", action="store_true")
    args = parser.parse_args()
    tune_process()
    bodies = list(islice(sample(args.files, args.longest), args.rows))
    exact = load_scorer(model=args.model, device="cpu", dtype="float32")[0].score_many(bodies)
    free_memory()
    scorer, _info = load_scorer(model=args.model, device="cpu", dtype="int8")
    print(moves("int8", scorer.score_many(bodies), exact), flush=True)
    if args.q8:
        with in_q8(scorer.models[0].spec.snapshot) as http:
            print(moves("Q8_0", [through_llama(scorer, http, body) for body in bodies], exact))


if __name__ == "__main__":
    main()
