"""Trains a fixed-label model with train-head, and compares it with logistic regression on the same encoder.

python -m benchmarks.labels train.csv test.csv [--rows-a-label 10] [train-head flags]

The files have the columns `text` and `category`, as Banking77 does. It needs the `benchmarks` extra.
"""

import argparse
import csv
import json
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

import eval_head
import train_head
from schema_head import load_scorer
from schema_head.model import folder
from schema_head.model.hub import locate

BASELINE_C = 30
TIMED_REQUESTS = 300

Rows = list[dict[str, str]]


def _read(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _sample(rows: Rows, count: int, seed: int) -> Rows:
    by_label, rng = defaultdict(list), random.Random(seed)
    for row in rows:
        by_label[row["category"]].append(row)
    return [row for own in by_label.values() for row in rng.sample(own, min(count, len(own)))]


def _bare_encoder(model: Path) -> Callable[[list[str]], Tensor]:
    """The mean embedding at unit length, from stock transformers."""
    source = folder.read_manifest(model).backbone
    snapshot = locate(source.name, source.revision)
    tokenizer, encoder = AutoTokenizer.from_pretrained(snapshot), AutoModel.from_pretrained(snapshot)

    @torch.inference_mode()
    def embed(texts: list[str]) -> Tensor:
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        return functional.normalize((encoder(**inputs).last_hidden_state * inputs["attention_mask"][:, :, None]).sum(1))

    return embed


def _baseline(embed: Callable[[list[str]], Tensor], train: Rows, test: Rows) -> float:
    def columns(rows: Rows) -> tuple[object, list[str]]:
        rows = sorted(rows, key=lambda row: len(row["text"]))
        vectors = [embed([row["text"] for row in rows[at : at + 64]]) for at in range(0, len(rows), 64)]
        return torch.cat(vectors).numpy(), [row["category"] for row in rows]

    return float(LogisticRegression(C=BASELINE_C, max_iter=1000).fit(*columns(train)).score(*columns(test)))


def _latency(model: Path, embed: Callable[[list[str]], Tensor], test: Rows) -> tuple[float, float]:
    scorer, questions = load_scorer(model=model)[0], json.loads((model / folder.QUESTIONS_FILE).read_bytes())
    ours, bare = [], []
    for row in random.Random(0).choices(test, k=TIMED_REQUESTS):
        started = time.perf_counter()
        scorer.score({"state": row["text"], "questions": questions})
        ours.append((scored := time.perf_counter()) - started)
        embed([row["text"]])
        bare.append(time.perf_counter() - scored)
    return 1000 * statistics.median(ours), 1000 * statistics.median(bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--rows-a-label", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of that sample")
    args, flags = parser.parse_known_args()
    train, test = _read(args.train), _read(args.test)
    if args.rows_a_label:
        train = _sample(train, args.rows_a_label, args.seed)
    with tempfile.TemporaryDirectory() as name:
        table, model, run = (Path(name, part) for part in ("train.csv", "model", "run"))
        with table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "category"), *((row["text"], row["category"]) for row in train)])
        started = time.perf_counter()
        train_head.main([str(table), "--text-column=text", "--label-column=category", f"--output={model}", *flags])
        minutes = (time.perf_counter() - started) / 60
        eval_head.main([str(args.test), "--text-column=text", f"--model={model}", f"--output={run}"])
        figures = json.loads((run / "report.json").read_bytes())["overall"]["clean"]
        embed = _bare_encoder(model)
        baseline, (ours, bare) = _baseline(embed, train, test), _latency(model, embed, test)
    print(f"{len(train)} rows in {minutes:.1f} minutes: {figures['acc']:.1%}, ECE {figures['ece']:.3f}")
    print(f"Logistic regression: {baseline:.1%}")
    print(f"A request: {ours:.1f} ms, against {bare:.1f} ms for the bare encoder: {ours / bare:.2f}")


if __name__ == "__main__":
    main()
