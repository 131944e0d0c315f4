"""--log-answers, the metrics of answers, and the commands that read the log."""

import json
import os
import stat

import pytest
from starlette.testclient import TestClient

from schema_head.data.inputs import all_rows, find_files
from schema_head.data.tables import Reading
from schema_head.protocol import SetupError
from schema_head.serving import answer_log
from schema_head.serving.app import create_app
from schema_head.serving.policy import Policy
from schema_head.training.data import read_data
from tests.serving.support import ROUTE
from tests.serving.test_records import samples
from tests.support import FIXTURES, NOUL, assert_same, request, wait_until
from tests.training.tables import UNRELATED, read_table, row, train, write_table


def logged(scorer, path, bodies, route=ROUTE):
    """The responses, once the server has stopped."""
    with TestClient(create_app(scorer, Policy(log_answers=path)).asgi) as client:
        return [client.post(route, json=body) for body in bodies]


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_each_answered_request_has_a_line_that_only_the_owner_reads(scorer, tmp_path):
    (path := tmp_path / "answers.jsonl").touch(0o644)
    marked = {"q": {"type": "noul", "label": True}}  # A caller must not be able to plant labels.
    first, _ = logged(scorer, path, [request("Zoë\u2028left.", marked, permutations=2), {"state": 1}])
    (batch,) = logged(scorer, path, [{"requests": [request("A."), request("B.")]}], "/v1/batch")
    line, *items = lines_of(path)
    assert (line["id"], line["answers"]) == (first.headers["x-request-id"], first.json()["answers"])
    assert (line["state"], line["questions"], line["options"]) == ("Zoë\u2028left.", NOUL, {"permutations": 2})
    assert {one["id"]: one["state"] for one in items} == {
        f"{batch.headers['x-request-id']}-{n}": f"{'AB'[n]}." for n in (0, 1)
    }
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_it_rotates_and_deletes_only_its_own_oldest_files(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(answer_log, "FILE_BYTES", 1)
    monkeypatch.setattr(answer_log, "OLDER_FILES", 2)
    (mine := tmp_path / "answers.1.jsonl").write_text("mine")
    logged(scorer, tmp_path / "answers.jsonl", [request(f"Note {n}.", NOUL) for n in range(5)])
    kept = sorted(set(tmp_path.iterdir()) - {mine})
    assert [line["state"] for path in kept for line in lines_of(path)] == ["Note 3.", "Note 4."]
    assert ({stat.S_IMODE(path.stat().st_mode) for path in kept}, mine.read_text()) == ({0o600}, "mine")


def test_a_log_that_cannot_be_written_fails_no_request(make_client, tmp_path):
    client = make_client(log_answers=(path := tmp_path / "logs" / "answers.jsonl"))
    path.unlink()
    path.parent.rmdir()
    assert client.post(ROUTE, json=request()).status_code == 200
    wait_until(lambda: samples(client.get("/metrics").text)["answer_lines_lost_total",] == 1)


@pytest.mark.parametrize("make", [lambda path: path.write_text('{"state": "Mine."}\n'), os.mkfifo, os.mkdir])
def test_it_never_writes_into_something_else(scorer, tmp_path, make):
    make(path := tmp_path / "answers.jsonl")
    with pytest.raises(SetupError, match="holds something else"):
        create_app(scorer, Policy(log_answers=path))


def test_a_half_written_line_spoils_no_other(fixed, place, tmp_path):
    logged(fixed, path := tmp_path / "answers.jsonl", [{"state": "First."}])
    path.write_bytes(path.read_bytes()[:60])
    logged(fixed, path, [{"state": "Second."}, {"state": ""}])
    said = []
    data = read_data([place / "rows.csv", path], Reading({}, "text"), ["team"], tmp_path / "m", said.append)
    assert [one.request.state for one in data.unlabelled] == ["Second."]
    assert said[0].startswith("2 logged requests cannot be used")


def test_eval_head_asks_each_line_again(scorer, evaluate, out, tmp_path):
    responses = logged(scorer, path := tmp_path / "answers.jsonl", [request(permutations=2), request({"a": [1]}, NOUL)])
    assert evaluate(path) == 0
    for line, response in zip(lines_of(out / "predictions.jsonl"), responses, strict=True):
        assert line["id"] == response.headers["x-request-id"]
        assert_same(line["response"], response.json())


def test_for_a_fixed_label_model_it_is_a_table_to_label(fixed, label_model, evaluate, out, tmp_path):
    logged(fixed, path := tmp_path / "answers.jsonl", [{"state": row(n)[0]} for n in range(200, 203)])
    assert evaluate(path, models=[label_model]) == 0
    table = read_table(out / "answers.scored.csv")
    assert list(table[0])[:5] == ["id", "time", "text", "team", "urgent"]
    assert [(one["text"], one["team"], one["team_answer"]) for one in table] == [
        (row(n)[0], "", row(n)[1]) for n in range(200, 203)
    ]


def test_a_log_that_grows_is_read_as_it_was(scorer, tmp_path):
    logged(scorer, path := tmp_path / "answers.jsonl", [request()])
    files = [*find_files([path], Reading()), *find_files([path], Reading(NOUL))]
    assert len(list(all_rows(files))) == 2
    logged(scorer, path, [request()])
    assert len(list(all_rows(files))) == 2


def test_its_rows_are_listed_to_label_and_their_labels_are_learnt(fixed, place, tmp_path):
    logged(fixed, path := tmp_path / "answers.jsonl", [{"state": row(n)[0]} for n in (200, 201)])
    inputs = [place / "rows.csv", path]
    model = train(place, tmp_path / "m", "--config", place / "untuned.toml", data=inputs, columns=["team"])
    rows = read_table(model / "label-next.csv")
    assert {one["text"] for one in rows} == {row(200)[0], row(201)[0]}
    filled = write_table(tmp_path / "next.csv", [(one | {"team": "new"}).values() for one in rows], rows[0])
    data = read_data([*inputs, filled], Reading({}, "text"), ["team"], tmp_path / "m2", print)
    assert [one.gold["team"].name for one in data.records[180:]] == ["new", "new"]


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_stored_log_is_read_in_the_columns_of_training(saved_again, tmp_path):
    path = FIXTURES / "answer-log-1.jsonl"
    if saved_again:
        text = "\r".join(json.dumps(line, sort_keys=True) for line in lines_of(path))
        (path := tmp_path / path.name).write_bytes(text.encode("utf-8-sig"))
    text, fields = all_rows(find_files([path], Reading(NOUL, ("Subject", "Body"))))
    assert (fields.id, fields.request.state) == ("req_2", {"Subject": "Late", "Body": "Where is it?"})
    assert "not an object of the fields" in text.message
    assert [list(one.request.questions) for one in all_rows(find_files([path], Reading()))] == [["late"], ["team"]]


def test_metrics_count_answers_under_the_models_own_names(make_client, fixed, label_questions):
    client, key = make_client(fixed, api_key="key"), {"authorization": "Bearer key"}
    asked = {"private": label_questions["team"] | {"criteria": {"billing": None, "sales": None, "None_Of_These": None}}}
    for body in ({"state": row(0)[0]}, {"state": UNRELATED}, request(row(3)[0], asked), request(row(2)[0], asked)):
        assert client.post(ROUTE, json=body, headers=key).status_code == 200
    counts = samples(page := client.get("/metrics", headers=key).text)
    assert "private" not in page
    assert {name[1]: count for name, count in counts.items() if name[0] == "labels_total" and name[3] == "team"} == {
        "billing": 2,
        "sales": 0,
        "shipping": 0,
        "(catch-all)": 1,
    }
    assert counts["out_of_scope_total", "model"] >= 1
    assert (counts["top_probability_count", "model", "choice"], counts["top_probability_count", "model", "noul"]) == (
        4,
        2,
    )
    assert "billing" not in client.get("/metrics").text


def test_metrics_count_unreadable_texts(client):
    assert client.post(ROUTE, json=request("荷物がまだ届きません。")).status_code == 422
    assert samples(client.get("/metrics").text)["unreadable_total", "tiny"] == 1
