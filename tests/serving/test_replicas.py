import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.full
def test_ray_answers_as_one_process_does_and_survives_a_killed_replica(tiny_folder):
    command = [sys.executable, "-m", "benchmarks.replicas", "--model", tiny_folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=1200)
    assert result.returncode == 0, result.stderr
    assert "24 rows evaluated through Ray equal" in result.stdout
    assert "No request was lost" in result.stdout
