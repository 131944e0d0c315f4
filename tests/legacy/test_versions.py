"""The versions that are no longer bundled, as folders from the project's history."""

import re
import shutil
import subprocess

import pytest

from schema_head import load_scorer
from schema_head.evaluation.predictions import read_predictions
from schema_head.model.legacy.versions import COMMIT, RETIRED, git_command
from schema_head.protocol import SetupError
from tests.model.test_releases import STORED, assert_keeps_its_answers
from tests.support import FIXTURES, ROOT, request

DATA = FIXTURES / "format-1" / "data.jsonl"


@pytest.fixture
def from_git(tmp_path, monkeypatch):
    """Runs the command that the messages give, in a new working folder."""
    if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"This copy of the project lacks the commit {COMMIT}.")
    history = subprocess.check_output(["git", "rev-parse", "--absolute-git-dir"], cwd=ROOT, text=True)
    monkeypatch.setenv("GIT_DIR", history.strip())
    monkeypatch.chdir(tmp_path)
    return lambda version: subprocess.run(git_command(version), shell=True, check=True)


@pytest.fixture
def run(out):
    """A run that was made with `base` when that was version 1, and stopped after its first row."""
    out.mkdir()
    shutil.copy(STORED / "run.json", out)
    first = (FIXTURES / "format-1" / "run" / "predictions.jsonl").read_bytes().splitlines(keepends=True)[0]
    (out / "predictions.jsonl").write_bytes(first)
    return first


@pytest.mark.full
@pytest.mark.parametrize("version", RETIRED)
def test_its_folder_gives_its_old_answers(version, from_git):
    from_git(version)
    assert_keeps_its_answers(version, version, RETIRED[version])


def test_its_temperature_file_and_its_run_open_with_its_folder(from_git, run, evaluate, out):
    from_git("base@1")
    scorer, _ = load_scorer(model="base@1", temperature_file=STORED / "temperatures.json", device="cpu")
    assert scorer.score(request())["metadata"]["temperature_by_type"]["choice"] == 2.149
    assert evaluate(DATA, models=["base@1"]) == 0
    assert (out / "predictions.jsonl").read_bytes().startswith(run)
    _, *later = read_predictions(out / "predictions.jsonl")
    assert [line["response"]["metadata"]["x_fingerprint"] for line in later] == [RETIRED["base@1"]] * 2


@pytest.mark.parametrize("version", RETIRED)
def test_its_name_gives_the_step_that_the_changelog_has(version):
    with pytest.raises(SetupError, match=re.escape(git_command(version))):
        load_scorer(model=version)
    assert git_command(version).replace("large", "base") in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize("named", [None, "base", "a folder"])
def test_without_its_folder_a_stored_file_gives_that_step(named, tiny_folder, run, evaluate, out, capsys):
    model = tiny_folder if named == "a folder" else named
    with pytest.raises(SetupError, match=re.escape(git_command("base@1"))):
        load_scorer(model=model, temperature_file=STORED / "temperatures.json")
    assert evaluate(DATA, models=[model] if model else []) == 2
    assert git_command("base@1") in capsys.readouterr().err
    assert (out / "predictions.jsonl").read_bytes() == run
