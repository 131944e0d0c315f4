"""What a model folder remembers of its rows, and what it gives away."""

import json
import re
import shlex
import shutil
import subprocess
from itertools import pairwise

import pytest
from huggingface_hub.utils import filter_repo_objects

from schema_head.model.folder import read_manifest
from schema_head.model.trained_states import FILE, state_hash, trained_hashes, was_trained_on
from tests.support import FIXTURES, ROOT
from tests.training.tables import row, train, write_table

NEEDED = {"README.md", "model.json", "questions.json", "head/label_term.safetensors"}


@pytest.fixture(scope="module")
def mail(place):
    rows = [[f"T{n}", f"Re {n % 2}", row(n)[0], row(n + (n == 4))[1] if n < 60 else ""] for n in range(70)]
    return write_table(place / "mail.csv", rows, ("id", "subject", "text", "team"))


@pytest.fixture(scope="module")
def model(place, mail):
    return train(
        place,
        place / "mail",
        "--text-column",
        "subject",
        "--config",
        place / "untuned.toml",
        data=mail,
        columns=["team"],
    )


@pytest.mark.parametrize("flags", [[], ["--text-column", "text"]])
def test_the_rows_that_were_trained_on_are_seen_again(model, mail, evaluate, out, flags):
    assert read_manifest(model).text_column == ("text", "subject")
    assert evaluate(mail, *flags, models=[model]) == 0
    seen = ["trained on" in line for line in (out / "predictions.jsonl").read_text().splitlines()]
    assert seen == [True] * 60 + [False] * 10


def test_models_of_different_columns_need_the_flag(model, mail, evaluate, capsys):
    (questions := mail.with_name("asked.json")).write_text('{"q": {"type": "noul"}}')
    assert evaluate(mail, "--questions", questions, models=[model, FIXTURES / "format-5" / "model"]) == 2
    assert re.search(r"different columns.*--text-column", capsys.readouterr().err)


def test_a_row_is_known_by_its_longest_field_unless_that_is_shared_or_short():
    text, usual = "Where is my parcel?", "Sent from my telephone"
    hashes = trained_hashes([{"id": 1, "a": text}, {"id": 2, "a": usual}, {"id": 3, "a": usual}, {"id": 4, "a": "Oak"}])
    states = [text, {"id": 9, "b": text}, {"id": 2, "a": usual}, {"id": 9, "a": usual}, {"id": 9, "a": "Oak"}]
    assert [was_trained_on(state, hashes) for state in states] == [True, True, True, False, False]
    assert was_trained_on({"id": "T1", "text": text}, {state_hash(text)})


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def assert_no_row(folder, names):
    assert NEEDED | {name for name in names_in(folder) if name.startswith("adapter/")} <= set(names)
    assert not [name for name in names if name == FILE or b"later later" in (folder / name).read_bytes()]


def test_git_takes_no_row(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "repository")
    assert {"label-next.csv", "suspect-labels.csv"} < names_in(folder)
    shutil.copy(folder / "label-next.csv", folder / "Copy of label-next.xlsx")
    for command in (["init"], ["add", "."], ["ls-files"]):
        done = subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True, text=True)
    assert_no_row(folder, done.stdout.splitlines())


def test_the_documented_upload_takes_no_row(model):
    (command,) = re.findall(r"^hf upload .*", (ROOT / "docs" / "training.md").read_text(), re.MULTILINE)
    words = shlex.split(command)
    patterns = [value for flag, value in pairwise(words) if flag == "--include"]
    assert_no_row(model, list(filter_repo_objects(names_in(model), allow_patterns=patterns)))


def test_the_card_shows_a_state_of_the_trained_shape(model):
    assert json.dumps({"text": "Your text", "subject": "Your text"}) in (model / "README.md").read_text()
