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


def test_the_rag_log_is_graded_rightly(server, tmp_path):
    flags = "--grader=faithfulness", "--min-accuracy=1", f"--url={server['serving']}", f"--output={tmp_path}"
    assert "6 of 6 rows scored" in run(server, BIN / "eval-head", EXAMPLES / "rag-log.jsonl", *flags)
    with (tmp_path / "rag-log.scored.csv").open(encoding="utf-8-sig") as table:
        # A verdict near a tie would depend on the processor's rounding.
        assert min(float(row["faithful_probability"]) for row in csv.DictReader(table)) > 0.6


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
