"""Requests that schemathesis makes from the server's OpenAPI document. It needs the `full` extra.

python -m benchmarks.fuzz [--examples 500] [--model base]

It fails on a 5xx, on a response that the document does not describe, and on probabilities that are no distribution.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import schemathesis

from benchmarks.servers import server

CHECKS = ["not_a_server_error", "status_code_conformance", "response_schema_conformance", "distributions"]


def distributions(_context: Any, response: Any, case: Any) -> None:
    if response.status_code != 200 or case.method.upper() != "POST":
        return
    answers = response.json()["answers"]
    for answer in answers.values() if isinstance(answers, dict) else answers:
        match answer:
            case {"probabilities": dict(by_name)}:
                shares = list(by_name.values())
            case {"probabilities": entries}:
                shares = [entry["probability"] for entry in entries]
            case {"noul": true} | {"probability": true}:
                shares = [true, 1 - true]
            case _:
                shares = []
        assert math.isclose(sum(shares), 1), answer
        assert min(shares) >= 0, answer


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--examples", type=int, default=500, help="for each route")
    parser.add_argument("--model", default="base")
    args = parser.parse_args()
    with server("--model", args.model, "--any-model-name") as address, tempfile.TemporaryDirectory() as scratch:
        command = [str(Path(sys.executable).with_name("schemathesis")), "run", f"http://{address}/openapi.json"]
        command += [f"--checks={','.join(CHECKS)}", f"--max-examples={args.examples}", "--seed=0"]
        command += ["--request-timeout=130", "--suppress-health-check=all", "--phases=coverage,fuzzing"]
        hooks = {"SCHEMATHESIS_HOOKS": __spec__.name, "PYTHONPATH": str(Path(__file__).parent.parent)}
        sys.exit(subprocess.run(command, cwd=scratch, env=os.environ | hooks).returncode)


if __name__ == "__main__":
    main()
else:
    schemathesis.check(distributions)
