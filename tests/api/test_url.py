"""`load` with the URL of a server."""

import subprocess
import sys

import pytest

import schema_head
from schema_head.api import model as api
from schema_head.model.remote import client
from tests.api.test_predict import wire
from tests.support import FIXTURES, NOUL, answered, assert_same, running_server

CLIENT = """
import sys, schema_head
questions = {"team": {"type": "choice", "criteria": {"shipping": "Late parcels", "billing": "Charges"}}}
late, long = schema_head.load(sys.argv[1]).predict(["My parcel is a week late.", "x " * 9000], questions)
print(late.answers["team"].choice, long.error.code, *{"torch", "transformers", "pandas"} & set(sys.modules))
"""


def test_a_client_of_the_real_server_imports_no_torch(server):
    output = subprocess.run([sys.executable, "-c", CLIENT, server["serving"]], capture_output=True, text=True)
    assert output.stdout.split() == ["shipping", "too_long"], output.stderr


@pytest.mark.full
def test_a_fixed_label_server_answers_as_its_folder_does(monkeypatch):
    monkeypatch.chdir(FIXTURES / "format-1")
    questions = {"is": {"type": "noul"}}
    with running_server("--model", "labels-model", "--api-key", "secret") as announced:
        with pytest.raises(ValueError, match="HTTP 401"):
            schema_head.load(announced["serving"])
        (row,) = schema_head.load(announced["serving"], api_key="secret").predict(["aaa"], questions)
    assert_same(wire(row), wire(schema_head.load("labels-model").predict(["aaa"], questions)[0]))


def test_another_servers_faults_stay_with_their_rows(theirs):
    scripts = {"fine": answered, "long": lambda _: (422, {}, {}), "odd": lambda body: answered(body, 1.5)}
    theirs.script = lambda body: scripts[body["state"]](body)
    fine, long, odd = schema_head.load(theirs.url, served_model="other").predict(list(scripts), NOUL)
    assert (fine.answers["q"].noul, long.error.code, odd.error.code) == (0.75, "engine_refused", "bad_response")
    assert {body["model"] for _, _, body in theirs.seen} == {"other"}


@pytest.mark.parametrize("ours", [False, True])
def test_options_go_only_to_our_server_and_only_when_they_are_given(theirs, ours, monkeypatch):
    monkeypatch.setattr("schema_head.model.remote.server.PROBE", NOUL)
    theirs.script = lambda body: (200, {}, answered(body)[2] | {"metadata": {"x_fingerprint": "f"} if ours else {}})
    model = schema_head.load(theirs.url)
    for given in ({}, {"read_all": False}, {"read_all": True}, {"permutations": 2}):
        model.predict(["a"], NOUL, **given)
        assert theirs.seen[-1][2].get("options", {}) == (given if ours else {})


def test_answers_outlive_a_server_that_is_lost(theirs, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr(api, "CHUNK_ROWS", 2)
    theirs.script = lambda body: answered(body) if body["state"] == "up" else (503, {}, {})
    model = schema_head.load(theirs.url)
    result = model.predict(["up", "up", "down", "down", "up"], NOUL)
    assert [row.error and row.error.code for row in result] == [None, None, *["no_answer"] * 3]
    with pytest.raises(ValueError, match="No answer from"):
        model.predict(["down"], NOUL)
