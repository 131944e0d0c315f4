"""What the review lists are worth, on a fully labelled table with the columns `text` and `category`.

python -m benchmarks.review_lists train.csv test.csv

The rounds of label-next.csv are simulated with the code that picks its rows, and an encoder that is not tuned.
"""

import argparse
import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from rich.progress import Progress
from torch.nn import functional

from benchmarks.labels import read_rows, train, write_rows
from schema_head.data.tables import Reading
from schema_head.training import doubtful, review
from schema_head.training.data import read_data
from schema_head.training.label_learner import make_label_learner
from schema_head.training.linear import Labels, Regression
from schema_head.training.recipe import CONFIGS, FixedLabels, read_recipe

FLIPPED_SHARE = 0.05
SEEDS, FIRST_ROWS, LAST_ROWS, RANDOM_ROWS, C = 3, 200, 1000, 1500, 30


def _suspects(table: Path, folder: Path) -> str:
    rows, rng = [row | {"number": str(number)} for number, row in enumerate(read_rows(table))], random.Random(0)
    names, flipped = sorted({row["category"] for row in rows}), rng.sample(rows, round(FLIPPED_SHARE * len(rows)))
    for row in flipped:
        row["category"] = rng.choice([name for name in names if name != row["category"]])
    # The list does not depend on the tuning, for which this leaves no time.
    train(write_rows(folder / "flipped.csv", rows), folder / "model", "--label-column=category", "--minutes=0.01")
    top = {row["number"] for row in read_rows(folder / "model" / review.SUSPECTS_FILE)[: len(flipped)]}
    return f"{sum(row['number'] in top for row in flipped)} of {len(flipped)} flipped rows are in as many top suspects."


def _rounds(table: Path, test: Path, folder: Path) -> Iterator[str]:
    data = read_data([table, test], Reading({}, "text"), ["category"], folder, print)
    recipe, cpu, size = read_recipe(CONFIGS / "labels.toml"), torch.device("cpu"), len(read_rows(table))
    assert isinstance(recipe, FixedLabels)
    learner, labels = make_label_learner(recipe, data.questions, None, cpu, print), Labels(data.questions, cpu)
    texts = [*map(learner.windows, data.records), *learner.encoder.label_texts()]
    vectors, names = learner.embed(texts, "", Progress(disable=True)).split([len(data.records), labels.count])
    regression = Regression(labels, vectors, labels.shares(data.records), names)

    def accuracy(rows: list[int]) -> float:
        said = functional.linear(vectors[size:], *regression.fit(rows, C)).argmax(1)
        return float((said == regression.shares[size:].argmax(1)).float().mean())

    results = []
    for seed in range(SEEDS):
        order = random.Random(seed).sample(range(size), size)
        known = order[:FIRST_ROWS]
        while len(known) < LAST_ROWS:
            rest = sorted(set(order) - set(known))
            p = functional.linear(vectors[rest], *regression.fit(known, C)).softmax(1)[:, None]
            picked = doubtful.worth_labelling(p, torch.ones(len(rest), 1), vectors[rest], review.NEXT_ROWS)
            known += [rest[place] for place in picked]
        results.append([accuracy(rows) for rows in (known, order[:LAST_ROWS], order[:RANDOM_ROWS])])
    kinds = f"{LAST_ROWS} rows in rounds", f"{LAST_ROWS} random rows", f"{RANDOM_ROWS} random rows"
    for kind, figures in zip(kinds, zip(*results, strict=True), strict=True):
        yield f"{kind}: {statistics.mean(figures):.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        print(_suspects(args.train, Path(name)), *_rounds(args.train, args.test, Path(name)), sep="\n")


if __name__ == "__main__":
    main()
