"""Which model answers when none is named, and in which type. Tiny models stand in for the bundled ones."""

import json
from unittest import mock

import pytest
import torch

from schema_head import RequestError, load_scorer
from schema_head.model import releases, spec
from schema_head.model.int8 import has_int8
from schema_head.protocol import SetupError
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import FIXTURES, request, write_model

FAST = "int8" if has_int8(torch.device("cpu")) else "float32"
DATA = FIXTURES / "format-1" / "data.jsonl"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, t5_snapshot):
    root = tmp_path_factory.mktemp("bundled")
    folders = [write_model(root / name, t5_snapshot, seed) for seed, name in enumerate(("base", "large"))]
    return {folder: load_scorer(model=folder)[1]["fingerprint"] for folder in folders}


@pytest.fixture(autouse=True)
def bundled(stand_ins, monkeypatch):
    monkeypatch.setattr(spec, "BUNDLED", next(iter(stand_ins)).parent)
    versions = {f"{path.name}@1": releases.Release(mark, path.name) for path, mark in stand_ins.items()}
    with mock.patch.dict(releases.RELEASES, versions, clear=True):
        yield


def served(**settings):
    scorer = load(Settings(device="cpu", **settings))
    return [(model.spec.given, model.info.dtype) for model in scorer.loaded]


def test_only_a_plain_bundled_name_gets_int8(tiny_folder):
    assert served() == [("large", FAST)]
    assert served(dtype="float32") == [("large", "float32")]
    types = [dtype for _, dtype in served(model=["base", "large@1", tiny_folder])]
    assert types == [FAST, "float32", "float32"]


def test_auto_falls_back_where_int8_cannot_run(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert served() == [("large", "float32")]


@pytest.mark.parametrize(
    ("made_with", "dtype", "expected"),
    [
        ("base", None, ("base", "float32")),
        ("base", "int8", ("base", FAST)),
        ("large", None, ("large", "float32")),
        ("large", "float32", ("large", "float32")),
        ("large", "int8", ("large", FAST)),
        (None, None, ("large", FAST)),
    ],
)
def test_a_temperature_file_keeps_its_type(made_with, dtype, expected, tmp_path):
    fingerprint = made_with and releases.RELEASES[f"{made_with}@1"].fingerprint
    stored = {"temperature_by_type": {"noul": 2}, "fingerprint": fingerprint, "dtype": dtype}
    (path := tmp_path / "t.json").write_text(json.dumps({key: value for key, value in stored.items() if value}))
    assert served(model=["base"] * (made_with == "base"), temperature_file=path) == [expected]


def test_other_flags_do_not_choose_the_model():
    assert served(served_model_name=["base"]) == [("large", FAST)]
    with pytest.raises(SetupError, match="give --model"):
        served(escalate_to="large", escalate_below=0.6)


@pytest.mark.parametrize("model", [[], ["large"]])
def test_a_temperature_file_of_another_bundled_model_is_refused_before_loading(model, tmp_path):
    stored = {"temperature_by_type": {}, "fingerprint": releases.RELEASES["base@1"].fingerprint}
    (path := tmp_path / "t.json").write_text(json.dumps(stored))
    with pytest.raises(SetupError, match=r"fitted on another model.*give --model base\."):
        spec.choose(Settings(model=model, temperature_file=path))


def test_a_run_of_another_bundled_model_is_refused_before_loading(evaluate, out, capsys, monkeypatch):
    assert evaluate(DATA, models=["base"]) == 0
    before = (out / "predictions.jsonl").read_bytes()
    monkeypatch.delattr("schema_head.scoring.loading.load")
    assert evaluate(DATA, models=()) == 2
    assert "give --model base." in " ".join(capsys.readouterr().err.split())
    assert (out / "predictions.jsonl").read_bytes() == before


def test_a_plain_name_is_the_latest_version_unless_a_stored_file_names_another():
    first = releases.RELEASES["large@1"].fingerprint
    releases.RELEASES["large@2"] = releases.Release("later", "large")
    asked = [("large", {}), ("large", {first: None}), ("large@2", {first: None}), ("large@1", {})]
    chosen = [spec.choose(Settings(model=[name]), stored).models[0].fingerprint for name, stored in asked]
    assert chosen == ["later", first, "later", first]


def test_a_run_resumes_under_another_name_of_its_model(evaluate, out, stand_ins):
    assert evaluate(DATA, "--dtype", "float32", models=["base"]) == 0
    before = (out / "predictions.jsonl").read_bytes()
    assert evaluate(DATA, models=["base@1"]) == 0
    assert evaluate(DATA, "--served-model-name", "mine", models=[next(iter(stand_ins))]) == 0
    assert (out / "predictions.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    ("flags", "made"),
    [([], ("large", FAST)), (["--model", "base", "--dtype", "float32"], ("base", "float32"))],
)
def test_a_run_resumes_as_it_began(flags, made, evaluate, out, tmp_path):
    assert evaluate(DATA, *flags, "--calibrate", tmp_path / "t.json", models=()) == 0
    lines = (out / "predictions.jsonl").read_text().splitlines(keepends=True)
    (out / "predictions.jsonl").write_text(lines[0])
    assert evaluate(DATA, *flags[:2], models=()) == 0
    model = json.loads((out / "report.json").read_text())["model"]
    assert (model["model"], model["dtype"]) == made
    assert json.loads((tmp_path / "t.json").read_text())["dtype"] == made[1]


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_an_escalated_run_resumes(dtype, evaluate):
    flags = ["--escalate-to", "large", "--escalate-below", 0.9]
    assert evaluate(DATA, *flags, "--dtype", dtype, models=["base"]) == 0
    assert evaluate(DATA, *flags, models=["base"]) == 0


def test_a_request_never_loads_a_model():
    with pytest.raises(RequestError, match="There is no model 'base'"):
        load_scorer(device="cpu")[0].score(request() | {"model": "base"})
