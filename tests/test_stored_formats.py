"""What users stored with an earlier release opens whole, and means the same."""

import json
import shutil
from pathlib import Path

import pytest

import eval_head
import train_head
from benchmarks.workloads import read_records
from schema_head import load_scorer
from schema_head.evaluation.predictions import read_predictions
from schema_head.model.folder import read_manifest
from schema_head.model.releases import BUNDLED
from schema_head.model.trained_states import read_trained_states, state_hash
from schema_head.training.recipe import CONFIGS, read_recipe
from schema_head.training.saved_answers import SavedAnswers
from tests.support import FIXTURES, assert_same

STORED = FIXTURES / "format-1"


def test_a_model_folder_and_its_temperature_file():
    scorer, _ = load_scorer(
        STORED / "backbone", model=STORED / "model", temperature_file=STORED / "temperatures.json", device="cpu"
    )
    stored = read_predictions(STORED / "run" / "predictions.jsonl")
    for record, line in zip(read_records([STORED / "data.jsonl"]), stored, strict=True):
        response = scorer.score(record.body | {"options": {"permutations": 2}})
        assert_same(response, line["response"])
        assert response["metadata"]["x_warnings"] == []


@pytest.mark.parametrize(
    ("backbone", "model", "answers"),
    [
        ("format-1/backbone", "format-1/paired-model", "format-1/paired-model.json"),
        ("format-1/backbone", "format-1/labels-model", "format-1/labels-model.json"),
        ("format-1/backbone", "format-2/model", "format-2/answers.json"),
        ("format-1/backbone", "format-3/model", "format-3/model.json"),
        ("format-1/backbone", "format-4/model", "format-4/model.json"),
        ("format-1/backbone", "format-5/model", "format-5/model.json"),
        ("format-1/backbone", "format-5/shared-model", "format-5/shared-model.json"),
        ("format-1/backbone", "format-6/model", "format-6/model.json"),
        ("format-6/nli-model", "format-6/shortlist-model", "format-6/shortlist-model.json"),
        ("format-3/language-model", "format-3/prompted-model", "format-3/prompted-model.json"),
    ],
)
def test_a_model_folder_keeps_its_answers_and_fingerprint(backbone, model, answers, monkeypatch):
    monkeypatch.chdir(FIXTURES)  # A folder may name a second backbone by its path from here.
    scorer, _ = load_scorer(FIXTURES / backbone, model=FIXTURES / model, device="cpu")
    for body, stored in json.loads((FIXTURES / answers).read_text()):
        # The answers were stored when a long state's best passages were all that was read by default.
        response = scorer.score(body | {"options": {"read_all": False} | (body.get("options") or {})})
        assert_same(response, stored)
        assert (response["usage"], response["metadata"]["x_fingerprint"]) == (stored["usage"], stored["fingerprint"])


def test_the_hashes_of_trained_states():
    assert state_hash("XXXX 2") in read_trained_states(STORED / "labels-model")


def test_the_text_column_of_a_model_folder():
    assert read_manifest(FIXTURES / "format-4" / "model").text_column is None
    assert read_manifest(FIXTURES / "format-5" / "model").text_column == ("Subject", "Body")


def test_a_teachers_answers_are_kept(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "teacher-1", tmp_path / "work"))
    for name in ("backbone", "paired-model"):
        shutil.copytree(STORED / name, name)
    stored = json.loads(Path("m.training/teacher-0.json").read_bytes())["labels"]
    texts = ["parcel " * 9000 if n == 66 else f"parcel {n}" for n in range(70)]  # The long row stopped that run.

    def train(rows):
        Path("rows.csv").write_text("\n".join(["text", *rows]))
        flags = "--text-column text --questions questions.json --config recipe.toml --teacher paired-model --device cpu"
        train_head.main(["rows.csv", *flags.split(), "--output", "m"])
        shutil.rmtree("m")
        return " ".join("".join(capsys.readouterr()).split())

    with pytest.raises(SystemExit, match="Run it once as it was"):
        train(texts[1:])
    assert "64 of the teacher's answers are taken" in train(texts)
    assert [lesson.labels for lesson in SavedAnswers(Path("m")).lessons.values()][:64] == stored
    assert "68 of the teacher's answers are taken" in train(texts[1:66] + texts[67:])


def test_an_evaluation_run_resumes(tmp_path):
    path = shutil.copytree(STORED / "run", tmp_path / "run") / "predictions.jsonl"
    first = path.read_bytes().splitlines(keepends=True)[0]
    path.write_bytes(first)
    flags = ["--model", STORED / "model", "--snapshot", STORED / "backbone", "--permutations", 2, "--device", "cpu"]
    assert eval_head.main([*map(str, (STORED / "data.jsonl", *flags, "--output", path.parent))]) == 0
    assert path.read_bytes().startswith(first)
    assert [line["index"] for line in read_predictions(path)] == [0, 1, 2]


def test_a_graded_run_is_a_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "graded-run", tmp_path / "work"))
    model = ["--model", FIXTURES / "format-5" / "shared-model", "--snapshot", STORED / "backbone", "--device", "cpu"]
    flags = "log.jsonl --grader correctness --questions criteria.json --baseline run --output new"
    assert eval_head.main([*flags.split(), *map(str, model)]) == 0
    stored, now = (json.loads(Path(name, "report.json").read_text()) for name in ("run", "new"))
    assert {name: one["compared"] for name, one in now["baseline"]["graders"].items()} == {
        "correctness": 1,
        "polite": 2,
    }
    assert now["baseline"]["reused_verdicts"] == 3
    assert all(now["graders"][name] == stored["graders"][name] for name in ("correctness", "polite"))


@pytest.mark.parametrize(
    ("name", "runs"), [("base", ["base"]), ("large@3", ["large"]), ("large", ["large", "large-fourth", "large-fifth"])]
)
def test_a_bundled_model_is_small_and_follows_its_recipes(name, runs):
    first, *later = (read_recipe(CONFIGS / f"{run}.toml") for run in runs)
    changes = {key: value for one in later for key, value in one.template.model_dump(exclude_none=True).items()}
    manifest = read_manifest(BUNDLED / name)
    assert (manifest.backbone, manifest.template) == (first.backbone, first.template.model_copy(update=changes))
    assert sum(path.stat().st_size for path in (BUNDLED / name).rglob("*")) < 20e6
