"""The share of behaviour cases that a model passes, by kind. It takes the server's model flags.

python -m benchmarks.behaviour [--model NAME]
"""

import argparse
import statistics

from benchmarks.behaviour_cases import KINDS, Case
from schema_head import HeadScorer
from schema_head.model.runtime import tune_process
from schema_head.scoring.loading import load
from schema_head.scoring.settings import add_model_flags, settings_from


def _passes(scorer: HeadScorer, case: Case) -> bool:
    responses = scorer.score_many({"state": state, "questions": {"q": question}} for state, question in case.asks)
    return case.passes([response["answers"]["q"] for response in responses])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_flags(parser)
    settings = settings_from(parser.parse_args())
    tune_process()
    scorer = load(settings)
    shares = []
    for kind, cases in KINDS.items():
        passed = [_passes(scorer, case) for case in cases()]
        shares.append(statistics.mean(passed))
        print(f"| {kind} | {sum(passed)} of {len(passed)} |", flush=True)
    print(f"| Mean over the kinds | {statistics.mean(shares):.0%} |")


if __name__ == "__main__":
    main()
