import csv
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import BIN, ROOT

EXAMPLES = ROOT / "examples"


def run(server, *command):
    result = subprocess.run(command, env=os.environ | {"SCHEMA_HEAD_URL": server["serving"]}, capture_output=True)
    assert result.returncode == 0, result
    return result.stdout.decode()


@pytest.mark.full
def test_the_grader(server):
    assert "2 passed" in run(server, BIN / "pytest", "-p", "no:cacheprovider", EXAMPLES / "test_grader.py")


def test_the_rag_logs_inventions_are_marked(server, tmp_path):
    """One of these answers passes all the same. `tests/grading/test_real_answers.py` has it as a known failure."""
    flags = "--grader=faithfulness", "--min-accuracy=0.8", f"--url={server['serving']}", f"--output={tmp_path}"
    assert "6 of 6 rows scored" in run(server, BIN / "eval-head", EXAMPLES / "rag-log.jsonl", *flags)
    with (tmp_path / "rag-log.scored.csv").open(encoding="utf-8-sig") as table:
        marked = [row["faithful_unsupported"] for row in csv.DictReader(table) if row["faithful_unsupported"]]
    assert marked == [
        "Each renewal costs two euros.",
        "The library has a large free car park.",
        "Printing is free for members.",
    ]


@pytest.mark.full
def test_only_unsure_rows_go_to_review(server):
    rows = [line.split()[:2] for line in run(server, sys.executable, EXAMPLES / "review.py", "0.8").splitlines()]
    unsure, sure = ([float(p) for to, p in rows if (to == "REVIEW") == side] for side in (True, False))
    assert len(rows) == 24
    assert max(unsure) <= 0.8 <= min(sure)


@pytest.mark.full
def test_the_javascript_sdk(server, node_project):
    script = shutil.copy(EXAMPLES / "route.mjs", node_project)
    assert run(server, "node", script, "My parcel has still not arrived.").split()[0] == "shipping"
