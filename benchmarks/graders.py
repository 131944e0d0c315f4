"""Each grader's accuracy on rows that chose none of its wording.

python -m benchmarks.graders PUBLIC [--cases grading.jsonl] [--rows N] [--model NAME]

PUBLIC has the folders train/ and transfer/, with a SOURCE.jsonl.gz of labelled requests for each dataset. Only rows
whose state is an object are used. `--cases` adds records of the sources faith, pair and rubric.
"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path

import schema_head
from benchmarks.timing import Json
from benchmarks.workloads import read_rows
from schema_head import Grader
from schema_head.model.runtime import tune_process

# No bundled model was trained on student_answers.
FILES = ["transfer/fever_symmetric", "transfer/halueval_qa", "train/student_answers", "transfer/pandalm_pairs"]
FILES += ["transfer/rankme_coverage"]


def _verdict(grader: Grader, row: Json) -> tuple[object, object]:
    """What the grader says, and the label in the same terms."""
    state, (asked,) = row["state"], row["questions"].values()
    label, source = asked["label"], row["source"]
    if source in ("fever_symmetric", "halueval_qa", "faith"):
        context, answer = (
            next(state[key] for key in keys if key in state)
            for keys in (("document", "source", "context"), ("claim", "answer"))
        )
        passed = grader.faithfulness(
            answer=answer, context=context, question=state.get("question", ""), evidence=False
        ).passed
        return passed, label != (source == "halueval_qa")
    if source == "student_answers":
        return grader.correctness(**state).passed, label == "correct"
    if source in ("pandalm_pairs", "pair"):
        question, a, b = state.values()
        winner = grader.preference(question=question, response_a=a, response_b=b).winner
        return winner, "ab"[list(asked["criteria"]).index(label)]
    fields = {"reference": state["facts"], "answer": state["description"]} if "facts" in state else state
    return grader.rubric(**fields, instructions=asked["instructions"], levels=asked["criteria"]).level, label


def _line(grader: Grader, name: str, rows: list[Json]) -> str:
    pairs = [_verdict(grader, row) for row in rows]
    commonest = max(Counter(label for _, label in pairs).values())
    return f"{name}: {sum(said == label for said, label in pairs)} of {len(rows)}; the commonest label has {commonest}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--model")
    args = parser.parse_args()
    tune_process()
    grader = Grader(schema_head.load(args.model))
    for name in FILES:
        rows = (row for row in read_rows(args.public / f"{name}.jsonl.gz") if isinstance(row["state"], dict))
        if "student" in name:  # Its nouls are asked both ways round.
            rows = (row for row in rows if row["questions"]["grade"]["type"] == "choice")
        print(_line(grader, name, list(islice(rows, args.rows))), flush=True)
    for source in ("faith", "pair", "rubric") if args.cases else ():
        print(_line(grader, source, [row for row in read_rows(args.cases) if row["source"] == source]), flush=True)


if __name__ == "__main__":
    main()
