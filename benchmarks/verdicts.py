"""Fits the faithfulness grader's calibration, and measures its verdict on answers of more and more claims.

python -m benchmarks.verdicts FILE[:FIRST:END]... [--model NAME] [--dtype TYPE]

The files are those of `benchmarks.graders`, with one claim in each answer. A longer answer is put together from the
claims of one file. Half of the answers are unfaithful: one claim is false, and so is a fifth of the others.
"""

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

import schema_head
from benchmarks.workloads import read_rows
from schema_head.grading import verdict
from schema_head.grading.base import calibrated
from schema_head.grading.contexts import about
from schema_head.grading.faithfulness import BACKED
from schema_head.model.runtime import tune_process
from schema_head.protocol import Array

LENGTHS, ANSWERS, ALSO_FALSE = (1, 3, 6, 12, 24), 2000, 0.2
FITS = list(product((0.34, 0.38, 0.42, 0.46, 0.5, 0.54, 0.58), (0.8, 1.0, 1.2, 1.4)))

Source = tuple[Array, Array]  # The model's probabilities for the true claims, and for the false ones.


def _answer(source: Source, length: int, faithful: bool, rng: np.random.Generator) -> list[float]:
    false = 0 if faithful else 1 + rng.binomial(length - 1, ALSO_FALSE)
    return [*rng.choice(source[0], length - false), *rng.choice(source[1], false)]


def _chances(answers: Sequence[list[float]], fit: tuple[float, float]) -> Array:
    return np.array([verdict.faithful([calibrated(claim, *fit) for claim in answer]) for answer in answers])


def report(sources: Sequence[Source]) -> None:
    rng, good = np.random.default_rng(0), np.arange(ANSWERS) < ANSWERS // 2
    made = {n: [_answer(sources[at % len(sources)], n, own, rng) for at, own in enumerate(good)] for n in LENGTHS}

    def loss(fit: tuple[float, float]) -> float:
        return -sum(np.log(abs(_chances(answers, fit) - ~good)).sum() for answers in made.values())

    print(f"The best SUPPORTED_FIT is {min(FITS, key=loss)}. With {verdict.SUPPORTED_FIT}:")
    for length, answers in made.items():
        p = _chances(answers, verdict.SUPPORTED_FIT)
        error = abs(np.bincount((p * 10).astype(int), p - good)).sum() / ANSWERS
        passed, failed = (p[good] > 0.5).mean(), (p[~good] <= 0.5).mean()
        print(f"{length} claims: {passed:.0%} of good pass, {failed:.0%} of bad fail, ECE {error:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--model")
    parser.add_argument("--dtype", default="auto")
    args = parser.parse_args()
    tune_process()
    scorer, sources = schema_head.load_scorer(model=args.model, dtype=args.dtype)[0], []
    for name, *ends in (file.split(":") for file in args.files):
        rows = read_rows(Path(name))[slice(*map(int, ends)) if ends else slice(None)]
        bodies = (about(row["fields"]["context"], [BACKED.format(row["fields"]["answer"])])[0] for row in rows)
        p = np.array([response["answers"]["claim_1"]["noul"] for response in scorer.score_many(bodies)])
        labels = np.array([row["label"] for row in rows])
        sources.append((p[labels], p[~labels]))
    report(sources)


if __name__ == "__main__":
    main()
