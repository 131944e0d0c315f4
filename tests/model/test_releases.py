"""The bundled models' earlier versions, and the stored files that find them."""

import json

import pytest

import eval_head
from schema_head import load_scorer
from schema_head.evaluation.folder import stored_models
from schema_head.evaluation.predictions import read_predictions
from schema_head.model.releases import RELEASES, release_of
from schema_head.model.settings import Stored
from tests.support import FIXTURES, assert_same

STORED = FIXTURES / "bundled"
# xl is too large to download. The prompt and fingerprint of such a folder are pinned in `fixtures/format-3`.
VERSIONS = [pytest.param(name, marks=[pytest.mark.full] * (name != "base@3")) for name in RELEASES if name != "xl@1"]


@pytest.mark.parametrize("name", VERSIONS)
def test_a_version_keeps_its_fingerprint_and_answers(name):
    scorer, info = load_scorer(model=name, device="cpu")
    assert (info["model"], info["fingerprint"]) == (name, RELEASES[name].fingerprint)
    bodies = json.loads((STORED / "requests.json").read_text())
    bodies = [body | {"options": {"read_all": False, **body.get("options", {})}} for body in bodies]  # As stored.
    for response, stored in zip(
        scorer.score_many(bodies), json.loads((STORED / f"{name}.json").read_text()), strict=True
    ):
        assert_same(response, stored)


def test_a_plain_name_is_the_latest_unless_a_stored_file_names_another():
    first = [RELEASES["large@1"].fingerprint]
    asked = [("large", []), ("large", first), ("large@2", first), ("base", first), ("large@9", []), ("larg", [])]
    assert [release_of(*pair) for pair in asked] == ["large@3", "large@1", "large@2", "base@3", None, None]


def test_a_temperature_file_finds_its_version(caplog):
    scorer, info = load_scorer(temperature_file=STORED / "temperatures.json", device="cpu")
    assert (info["model"], info["fingerprint"], info["dtype"]) == ("base", RELEASES["base@1"].fingerprint, "float32")
    assert (
        scorer.score({"state": "Hi.", "questions": {"q": {"type": "noul", "instructions": "Hi?"}}})["metadata"][
            "x_warnings"
        ]
        == []
    )
    assert "Using base@1" in caplog.text


@pytest.mark.parametrize("flags", [[], pytest.param(["--model", "base@1"], marks=pytest.mark.full)])
def test_an_evaluation_run_finds_its_version(tmp_path, monkeypatch, flags):
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)
    (tmp_path / "run.json").write_bytes((STORED / "run.json").read_bytes())
    data = FIXTURES / "format-1" / "data.jsonl"
    assert eval_head.main([str(data), "--output", str(tmp_path), "--device", "cpu", *flags]) == 0
    used = {line["response"]["metadata"]["x_fingerprint"] for line in read_predictions(tmp_path / "predictions.jsonl")}
    assert used == {RELEASES["base@1"].fingerprint}


def test_a_run_of_a_named_version_leaves_the_plain_name_alone(tmp_path):
    for name in ("base@1", "large"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(json.dumps({"model": {"model": name, "fingerprint": name * 2}}))
    assert stored_models(tmp_path) == {"largelarge": Stored("large")}


def test_an_escalated_run_names_its_second_model_too(tmp_path):
    model = {"model": "base", "fingerprint": "b", "escalation": {"model": "large", "fingerprint": "l"}}
    (tmp_path / "run.json").write_text(json.dumps({"model": model}))
    assert stored_models(tmp_path) == {"b": Stored("base"), "l": Stored("large")}
