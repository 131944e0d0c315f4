"""A student against its teacher, `large`, on tables with the columns `text` and `category`.

python -m benchmarks.student train.csv test.csv [--labels 8] [--rows 600]

The teacher labels training rows of some random labels, whose own labels are removed. Both are scored on the test rows.
"""

import argparse
import json
import random
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.labels import read_rows, scored, train, write_rows
from benchmarks.timing import medians
from schema_head import load_scorer

TIMED_ROWS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--labels", type=int, default=8)
    parser.add_argument("--rows", type=int, default=600)
    args, rng = parser.parse_args(), random.Random(0)
    names = rng.sample(sorted({row["category"] for row in read_rows(args.train)}), args.labels)
    rows, test = ([row for row in read_rows(path) if row["category"] in names] for path in (args.train, args.test))
    questions = {
        "category": {"type": "choice", "instructions": "What is this about?", "criteria": dict.fromkeys(names)}
    }
    with tempfile.TemporaryDirectory() as name:
        folder, student, asked = Path(name), Path(name, "student"), f"--questions={name}/questions.json"
        (folder / "questions.json").write_text(json.dumps(questions))
        table = write_rows(folder / "train.csv", [{"text": row["text"]} for row in rng.sample(rows, args.rows)])
        lines = [train(table, student, asked, "--teacher=large")]
        for who, model in (("teacher", "large"), ("student", str(student))):
            report = scored(write_rows(folder / "test.csv", test), model, folder / f"{who}-run", asked)
            lines.append(f"The {who}: {report['overall']['clean']['acc']:.1%} of {len(test)}")
        scorers = [load_scorer(model=model)[0] for model in ("large", student)]
        bodies = [{"state": row["text"], "questions": questions} for row in rng.sample(test, TIMED_ROWS)]
        slow, quick = medians([partial(lambda one: list(map(one.score, bodies)), scorer) for scorer in scorers], 3)
    print(*lines, f"One request at a time, the student is {slow / quick:.1f} times as fast.", sep="\n")


if __name__ == "__main__":
    main()
