"""Accept the answers above a threshold, and send the rest to review. python examples/review.py THRESHOLD

`eval-head --max-error` finds the threshold from labelled rows. It is for the top probability, not for `confidence`.
"""

import argparse
import csv
import json
import os
from pathlib import Path

from typesafe_sdk import TypeSafeClient

HERE = Path(__file__).parent
URL = os.environ.get("SCHEMA_HEAD_URL", "http://127.0.0.1:30171")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("threshold", type=float)
    threshold = parser.parse_args().threshold
    question = json.loads((HERE / "questions.json").read_bytes())["team"]
    with (
        TypeSafeClient(base_url=URL, api_key=os.environ.get("SCHEMA_HEAD_API_KEY", "any"), timeout=120) as client,
        (HERE / "tickets.csv").open(encoding="utf-8-sig", newline="") as file,
    ):
        for row in csv.DictReader(file):
            response = client.system_one(row["text"], {"team": question})
            answer = response.choices["team"]
            probability = answer.probabilities[answer.choice]
            # Only a model that train-head made says whether a text is out of scope.
            outside = response.raw_http_response.json()["answers"]["team"].get("x_out_of_scope")
            destination = answer.choice if probability >= threshold and not outside else "REVIEW"
            print(f"{destination:<9} {probability:.3f}  {row['text']}")


if __name__ == "__main__":
    main()
