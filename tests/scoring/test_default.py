"""Which model answers when none is named, and in which type. Tiny models stand in for the bundled ones."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch

from schema_head import RequestError, load_scorer
from schema_head.model import loading, releases
from schema_head.model.int8 import has_int8
from schema_head.protocol import SetupError
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import FIXTURES, assert_same, request, write_model

FAST = "int8" if has_int8(torch.device("cpu")) else "float32"
DATA = FIXTURES / "format-1" / "data.jsonl"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, t5_snapshot):
    root = tmp_path_factory.mktemp("bundled")
    folders = [write_model(root / name, t5_snapshot, seed) for seed, name in enumerate(("base", "large"))]
    return {folder: load_scorer(model=folder)[1]["fingerprint"] for folder in folders}


@pytest.fixture(autouse=True)
def bundled(stand_ins, monkeypatch):
    monkeypatch.setattr(loading, "BUNDLED", next(iter(stand_ins)).parent)
    versions = {f"{path.name}@1": releases.Release(mark, path.name, path.name) for path, mark in stand_ins.items()}
    with mock.patch.dict(releases.RELEASES, versions, clear=True):
        yield


def served(**settings):
    scorer = load(Settings(device="cpu", **settings))
    return [(model.path, model.info.dtype) for model in scorer.loaded]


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
        (None, None, ("base", FAST)),
    ],
)
def test_a_temperature_file_keeps_its_model_and_type(made_with, dtype, expected, tmp_path):
    fingerprint = made_with and releases.RELEASES[f"{made_with}@1"].fingerprint
    stored = {"temperature_by_type": {"noul": 2}, "fingerprint": fingerprint, "dtype": dtype}
    (path := tmp_path / "t.json").write_text(json.dumps({key: value for key, value in stored.items() if value}))
    assert served(temperature_file=path) == [expected]


def test_flags_that_suit_only_the_former_default(caplog):
    assert served(escalate_to="large", escalate_below=0.6) == [("base", FAST), ("large", FAST)]
    assert served(served_model_name=["base"]) == [("base", FAST)]
    assert caplog.text.count("Using base, the former default") == 2


@pytest.mark.parametrize(
    ("flags", "made"),
    [([], ("large", FAST)), (["--model", "base", "--dtype", "float32"], ("base", "float32"))],
)
def test_a_run_resumes_as_it_began(flags, made, evaluate, out, tmp_path):
    assert evaluate(DATA, *flags, "--calibrate", tmp_path / "t.json", models=()) == 0
    lines = (out / "predictions.jsonl").read_text().splitlines(keepends=True)
    (out / "predictions.jsonl").write_text(lines[0])
    assert evaluate(DATA, models=()) == 0
    model = json.loads((out / "report.json").read_text())["model"]
    assert (model["model"], model["dtype"]) == made
    assert json.loads((tmp_path / "t.json").read_text())["dtype"] == made[1]


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_an_escalated_run_resumes(dtype, evaluate):
    flags = ["--escalate-to", "large", "--escalate-below", 0.9]
    assert evaluate(DATA, *flags, "--dtype", dtype, models=["base"]) == 0
    assert evaluate(DATA, *flags, models=()) == 0


def test_a_request_that_names_base_gets_it():
    scorer, named = load_scorer(device="cpu")[0], request() | {"model": "base"}
    assert [response["model"] for response in scorer.score_many([request(), named])] == ["large", "base"]
    assert_same(scorer.score(named), load_scorer(model="base", device="cpu")[0].score(named))
    with pytest.raises(RequestError, match="There is no model 'base'"):
        load_scorer(model="large", device="cpu")[0].score(named)


def test_the_server_goes_on_while_base_loads(make_client, monkeypatch):
    client = make_client(load_scorer(device="cpu")[0])
    begun, finish, loads, find = threading.Event(), threading.Event(), [], loading.find_sources

    def slowly(settings):
        loads.append(settings.model)
        begun.set()
        assert finish.wait(60)
        return find(settings)

    monkeypatch.setattr(loading, "find_sources", slowly)
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(client.post, "/v1/systemone", json=request() | {"model": "base"}) for _ in range(3)]
        assert begun.wait(60)
        for state in ("Short.", "Past what the event loop parses. " * 40):
            assert client.post("/v1/systemone", json=request(state)).json()["model"] == "large"
        finish.set()
        assert [future.result().json()["model"] for future in waiting] == ["base"] * 3
    assert loads == [["base"]]
    assert client.get("/server_info").json()["dtype"] == FAST


def test_a_base_that_cannot_be_loaded_is_tried_again(make_client, monkeypatch, caplog):
    client, named = make_client(load_scorer(device="cpu")[0]), request() | {"model": "base"}

    def offline(_):
        raise SetupError("No route to the hub.")

    with monkeypatch.context() as patch:
        patch.setattr(loading, "find_sources", offline)
        response = client.post("/v1/systemone", json=named)
    assert (response.status_code, "could not be loaded" in response.text) == (404, True)
    assert "No route to the hub." in caplog.text
    assert client.post("/v1/systemone", json=named).json()["model"] == "base"
