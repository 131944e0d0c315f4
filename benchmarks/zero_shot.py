"""Accuracy and calibration of the transformers zero-shot pipeline on labelled requests, by question type.

python -m benchmarks.zero_shot DATA... [--dtype bfloat16]
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from transformers import pipeline

from benchmarks.workloads import read_records
from schema_head.evaluation.metrics import group, metrics
from schema_head.evaluation.results import Graded
from schema_head.evaluation.terminal import progress_bars
from schema_head.model.hub import locate
from schema_head.model.runtime import tune_process
from schema_head.protocol.questions import Question
from schema_head.render.prose import prose, words

MODEL = "facebook/bart-large-mnli@d7645e127eaf1aefc7862fd59a17a5aa8558b8ce"


def zero_shot(classify: Any, state: str, question: Question) -> dict[str, float]:
    """Asks the pipeline one question. Options become its labels, and a noul's instructions its one hypothesis."""
    if question.type == "noul":
        (p,) = classify(state, [prose(question.instructions)], hypothesis_template="{}")["scores"]
        return {"true": p, "false": 1 - p}
    labels = {name: prose(text) or words(name) for name, text in question.options.items()}
    result = classify(state, list(labels.values()), batch_size=len(labels))
    scores = dict(zip(result["labels"], result["scores"], strict=True))
    return {name: scores[label] for name, label in labels.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--dtype", default="float32")
    args = parser.parse_args()
    tune_process()
    classify = pipeline("zero-shot-classification", str(locate(MODEL)), dtype=args.dtype)
    graded = []
    with progress_bars() as progress:
        for index, record in enumerate(progress.track(list(read_records(args.data)), description="Records")):
            for key, gold in record.gold.items():
                question = record.request.questions[key]
                by_name = zero_shot(classify, prose(record.request.state), question)
                p = np.array([by_name[name] for name in gold.keys])
                place = (record.suite, gold.task, record.source, record.variant)
                graded.append(Graded(index, key, question.type, *place, gold.keys, gold.label, p))
    for name, items in ({"all": graded} | group(graded, "type")).items():
        figures = metrics(items)
        print(f"| {name} | {figures['n']} | {figures['acc']:.1%} | {figures['ece']:.3f} |")


if __name__ == "__main__":
    main()
