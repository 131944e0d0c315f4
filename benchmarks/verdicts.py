"""Fits the faithfulness grader's calibration, and measures its verdict on answers of more and more claims.

python -m benchmarks.verdicts FILE[:FIRST:END]... [--model NAME] [--dtype TYPE]

The files are those of `benchmarks.graders`, with one claim in each answer. A longer answer is put together from the
claims of one file. Half of the answers are unfaithful: one claim is false, and so is a fifth of the others.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import schema_head
from benchmarks.workloads import read_rows
from schema_head.grading import verdict
from schema_head.grading.contexts import about
from schema_head.grading.faithfulness import BACKED
from schema_head.model.runtime import tune_process
from schema_head.protocol import Array

LENGTHS, ANSWERS, ALSO_FALSE = (1, 3, 6, 12, 24), 4000, 0.2

Source = tuple[Array, Array]  # The model's probabilities for the true claims, and for the false ones.


def _fitted(sources: Sequence[Source]) -> str:
    p = np.concatenate([part for source in sources for part in source])
    labels = np.concatenate([np.full(len(part), at == 0) for source in sources for at, part in enumerate(source)])
    x, weights = np.stack([np.log(p / (1 - p)), np.ones(len(p))], 1), np.zeros(2)
    for _ in range(30):  # Newton's method for logistic regression.
        now = 1 / (1 + np.exp(-x @ weights))
        weights += np.linalg.solve(x.T * now * (1 - now) @ x, x.T @ (labels - now))
    return f"{len(p)} claims give SUPPORTED_FIT {1 / (1 + np.exp(weights[1] / weights[0])):.2f}, {weights[0]:.2f}."


def _answer(source: Source, length: int, faithful: bool, rng: np.random.Generator) -> list[float]:
    false = 0 if faithful else 1 + rng.binomial(length - 1, ALSO_FALSE)
    return [*rng.choice(source[0], length - false), *rng.choice(source[1], false)]


def report(sources: Sequence[Source]) -> None:
    print(_fitted(sources))
    rng, good = np.random.default_rng(0), np.arange(ANSWERS) < ANSWERS // 2
    for length in LENGTHS:
        answers = [_answer(sources[at % len(sources)], length, own, rng) for at, own in enumerate(good)]
        p = np.array([verdict.faithful([verdict.supported(claim) for claim in answer]) for answer in answers])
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
