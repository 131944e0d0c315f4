"""What a rerun asks again, and which changes it notices, with servers on loopback."""

import json
import shutil

import pytest

import eval_head
from schema_head.evaluation import run
from schema_head.evaluation.predictions import TRAINED_WARNING, escalation_failed, read_predictions
from schema_head.model.settings import KEY_VARIABLE
from schema_head.model.trained_states import state_hash, write_trained_states
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import answered, write_model
from tests.training.tables import read_table

STATES = ["one", "two", "three", "four"]


@pytest.fixture
def data(tmp_path):
    questions = {"q": {"type": "noul", "instructions": "Is it?", "label": True}}
    (tmp_path / "d.jsonl").write_text("".join(json.dumps({"state": s, "questions": questions}) + "\n" for s in STATES))
    return tmp_path / "d.jsonl"


@pytest.fixture
def second(tmp_path, t5_snapshot):
    return write_model(tmp_path / "second", t5_snapshot, seed=1)


@pytest.fixture
def over_url(data, theirs, out, monkeypatch):
    """Runs eval-head against a scorer of ours behind the loopback server."""

    def call(*flags, **settings):
        scorer = load(Settings(device="cpu", **settings))
        monkeypatch.setattr("schema_head.scoring.remote.PROBE", {"trial": {"type": "noul"}})
        theirs.script = lambda body: (200, {}, scorer.score(body))
        return eval_head.main(list(map(str, [data, "--url", theirs.url, "--output", out, *flags])))

    return call


def asked(theirs):
    states, theirs.seen = [body["state"] for _, _, body in theirs.seen if "probe" not in body["questions"]], []
    return sorted(states)


def report(out):
    return json.loads((out / "report.json").read_text())


def set_temperature(folder):
    manifest = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(manifest | {"temperature_by_type": {"noul": 3}}))


def test_only_failed_escalations_are_asked_again(evaluate, data, theirs, out, capsys):
    flags = data, "--escalate-to", theirs.url, "--escalate-below", 1
    theirs.script = lambda body: (401, {}, {}) if body["state"][0] == "t" else answered(body)
    assert (evaluate(*flags), asked(theirs)) == (0, sorted(STATES))
    assert "The second model failed on 2 of the rows" in capsys.readouterr().out
    before, theirs.script = list(read_predictions(out / "predictions.jsonl")), answered
    assert (evaluate(*flags), asked(theirs)) == (0, ["three", "two"])
    after = list(read_predictions(out / "predictions.jsonl"))
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, False, True]
    assert {line["response"]["answers"]["q"]["x_model"] for line in after} == {"remote:theirs"}
    assert "failed_escalations" not in report(out)
    assert (evaluate(*flags), asked(theirs)) == (0, [])


def test_a_killed_rerun_keeps_what_it_mended(evaluate, data, theirs, out, monkeypatch):
    flags = data, "--escalate-to", theirs.url, "--escalate-below", 1
    theirs.script = lambda _: (401, {}, {})
    evaluate(*flags)
    theirs.script = lambda body: answered(body, model="other" if body["state"] == "three" else "theirs")
    monkeypatch.setattr(run, "CHUNK_ROWS", 2)
    with monkeypatch.context() as patch:
        patch.setattr(run, "_merge", lambda *_: None)
        assert evaluate(*flags) == 2
    with (out / ".predictions.jsonl.retried").open("a") as file:
        file.write('{"index": 2, "i')
    theirs.script, theirs.seen = answered, []
    assert (evaluate(*flags), asked(theirs)) == (0, ["four", "three"])
    assert not any(escalation_failed(line["response"]) for line in read_predictions(out / "predictions.jsonl"))


@pytest.mark.parametrize("change", [{"x_dtype": "int8"}, {"temperature_by_type": {"noul": 2}}])
def test_a_change_of_a_second_server_is_noticed(evaluate, data, theirs, change, capsys):
    flags = data, "--escalate-to", theirs.url, "--escalate-below", 1
    metadata = {"x_fingerprint": "f", "x_dtype": "float32"}
    theirs.script = lambda body: (200, {}, answered(body)[2] | {"metadata": metadata})
    assert [evaluate(*flags), evaluate(*flags)] == [0, 0]
    metadata |= change
    assert evaluate(*flags) == 2
    assert "The second model has changed" in capsys.readouterr().err


def test_a_second_models_temperature_is_noticed(evaluate, over_url, data, tiny_folder, second, tmp_path):
    def statuses():
        local = evaluate(data, "--escalate-to", second, "--escalate-below", 1, output=tmp_path / "local")
        return local, over_url(model=[tiny_folder], escalate_to=str(second), escalate_below=1.0)

    assert [statuses(), statuses()] == [(0, 0), (0, 0)]
    set_temperature(second)
    assert statuses() == (2, 2)


def test_a_servers_precision_is_recorded_and_noticed(over_url, tiny_folder, tmp_path, capsys):
    assert over_url("--calibrate", tmp_path / "t.json", model=[tiny_folder]) == 0
    assert json.loads((tmp_path / "t.json").read_text())["dtype"] == "float32"
    assert over_url(model=[tiny_folder], dtype="bfloat16") == 2
    assert "its model (precision)" in capsys.readouterr().err


def test_a_servers_run_of_format_1_resumes_and_is_watched_from_then_on(over_url, tiny_folder, out):
    over_url(model=[tiny_folder])
    stored = json.loads((out / "run.json").read_text()) | {"format_version": 1}
    del stored["model"]["dtype"], stored["model"]["remote"]
    (out / "run.json").write_text(json.dumps(stored))
    assert [over_url(model=[tiny_folder], dtype=dtype) for dtype in ("float32", "bfloat16")] == [0, 2]


def test_either_models_trained_rows_are_left_out(evaluate, over_url, data, tiny_folder, second, out, tmp_path):
    first = shutil.copytree(tiny_folder, tmp_path / "first")
    write_trained_states([state_hash("ONE")], first)
    write_trained_states([state_hash("two")], second)
    assert over_url(model=[first], escalate_to=str(second), escalate_below=0.0) == 0
    assert evaluate(data, "--escalate-to", second, "--escalate-below", 0, models=[first], output=tmp_path / "b") == 0
    for found in map(report, (out, tmp_path / "b")):
        assert (found["overall"]["clean"]["n"], found["left_out"]["trained"]) == (2, 2)


def test_trained_rows_that_an_earlier_release_missed_are_found(evaluate, data, second, out):
    evaluate(data, models=[second])
    path = out / "predictions.jsonl"
    path.write_text(path.read_text().replace('"x_dtype"', '"other"'))
    write_trained_states([state_hash("two")], second)
    evaluate(data, models=[second])
    assert report(out)["left_out"]["trained"] == 1
    assert ["x_dtype" in line for line in path.read_text().splitlines()] == [False, True, False, False]


def test_trained_rows_alone_meet_no_accuracy_and_fit_no_temperature(evaluate, data, second, tmp_path, capsys):
    write_trained_states(map(state_hash, STATES), second)
    assert evaluate(data, "--min-accuracy", 0, "--max-error", 0.9, models=[second]) == 3
    assert "These rows cannot say how often second is right" in capsys.readouterr().out
    assert evaluate(data, "--calibrate", tmp_path / "t.json", models=[second]) == 2
    assert not (tmp_path / "t.json").exists()


@pytest.mark.parametrize(("flags", "sent"), [([], None), (["--read-all"], True), (["--no-read-all"], False)])
def test_another_makers_server_gets_only_the_options_and_key_that_were_given(
    data, theirs, out, monkeypatch, flags, sent
):
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    theirs.script = answered
    assert eval_head.main([str(data), "--url", theirs.url, "--output", str(out), *flags]) == 0
    assert {(key, body["options"].get("read_all")) for _, key, body in theirs.seen[1:]} == {(None, sent)}


def graded(evaluate, tmp_path, *flags, **models):
    (tmp_path / "t.csv").write_text("reference,answer,correct\nParis,In Paris,yes\nRome,In Oslo,no\n")
    return evaluate(tmp_path / "t.csv", "--grader", "correctness", *flags, **models)


def test_a_verdict_on_a_trained_row_is_left_out(evaluate, second, tmp_path, out):
    write_trained_states([state_hash({"response": "In Paris", "reference": "Paris"})], second)
    assert graded(evaluate, tmp_path, models=[second]) == 0
    lines = map(json.loads, (out / "predictions.jsonl").read_text().splitlines())
    assert [line["response"]["metadata"].get("x_trained") for line in lines] == [True, None]
    assert (report(out)["left_out"]["trained"], report(out)["warnings"]) == (1, {TRAINED_WARNING: 1})
    assert [row["warnings"] for row in read_table(out / "t.scored.csv")] == [TRAINED_WARNING, ""]


def test_a_verdict_whose_escalation_failed_is_graded_again(evaluate, theirs, tmp_path, out):
    flags = "--escalate-to", theirs.url, "--escalate-below", 1
    theirs.script = lambda body: (401, {}, {}) if "Oslo" in str(body["state"]) else answered(body)
    assert graded(evaluate, tmp_path, *flags) == 0
    lines = map(json.loads, (out / "predictions.jsonl").read_text().splitlines())
    assert [escalation_failed(line["response"]) for line in lines] == [False, True]
    theirs.script, theirs.seen = answered, []
    assert graded(evaluate, tmp_path, *flags) == 0
    assert {body["state"]["response"] for *_, body in theirs.seen[1:]} == {"In Oslo"}
    assert "failed_escalations" not in report(out)


def test_an_earlier_releases_warnings_are_read_as_facts(evaluate, data, out):
    evaluate(data)
    lines = list(read_predictions(path := out / "predictions.jsonl"))
    trained = "The model was trained on this row's text, so the figures flatter it. Measure it on other rows."
    failed = "The second model gave no answer, so the first model's stands for 1 of the questions. It timed out."
    for line, warning in zip(lines, (trained, failed), strict=False):
        line["response"]["metadata"]["x_warnings"] = [warning]
    path.write_text(before := "".join(json.dumps(line) + "\n" for line in lines))
    assert evaluate(data) == 0
    kept = [old == new for old, new in zip(before.splitlines(), path.read_text().splitlines(), strict=True)]
    assert kept == [True, False, True, True]
    assert (report(out)["left_out"]["trained"], report(out)["warnings"]) == (1, {trained: 1})
