"""A run deletes or replaces only what it wrote, and what has not changed since."""

import json
import shutil

import pytest

from schema_head.evaluation.predictions import read_predictions
from schema_head.protocol import SetupError
from tests.evaluation.scripted import choice, run
from tests.support import FIXTURES
from tests.training.tables import read_table

STORED = FIXTURES / "stored-runs"
ASKED = "--questions", STORED / "questions.json", "--text-column", "text"
ROWS, AB = [("one", "a"), ("two", "b")], choice("a", "b")
MODELS = {"m": lambda _: (0, 0.9), "n": lambda _: (1, 0.9)}


def contents(path):
    return {one: one.read_bytes() for one in path.rglob("*") if one.is_file()}


def edit(path):
    path.write_bytes(edited := path.read_bytes() + b"mine\n")
    return edited


@pytest.mark.parametrize(
    ("name", "beside"), [("m/log.scored.csv", "m/log.scored.2.csv"), ("changed.csv", "changed.2.csv")]
)
def test_an_edited_table_stays_and_the_new_one_goes_beside_it(tmp_path, out, name, beside):
    run(tmp_path, ROWS, AB, **MODELS)
    first, names = (out / name).read_bytes(), contents(out).keys()
    run(tmp_path, ROWS, AB, 0.1, **MODELS)
    assert contents(out).keys() == names
    edited = edit(out / name)
    for _ in range(2):
        page, report = run(tmp_path, ROWS, AB, **MODELS)
    assert ((out / name).read_bytes(), (out / beside).read_bytes()) == (edited, first)
    assert contents(out).keys() == {*names, out / beside}
    assert f'href="./{report["comparison"]["changes_file"]}"' in page.read_text()
    assert (out / report["comparison"]["changes_file"]).read_bytes() != edited


@pytest.mark.parametrize("name", ["report.html", "report.json", "n/report.html"])
def test_an_edited_report_stops_the_run(tmp_path, out, name):
    run(tmp_path, ROWS, AB, **MODELS)
    edited = edit(out / name)
    with pytest.raises(SetupError, match="Move or rename it"):
        run(tmp_path, ROWS, AB, **MODELS)
    assert (out / name).read_bytes() == edited
    (out / name).rename(out / "mine")
    assert run(tmp_path, ROWS, AB, **MODELS)[1]["comparison"]["n"] == 2


def test_half_a_line_in_the_record_does_not_make_a_report_the_users(tmp_path, out):
    run(tmp_path, ROWS, AB, m=MODELS["m"])
    with (out / ".written").open("a") as file:
        file.write("\n3fa")
    for budget in (0.1, 0.2):
        assert run(tmp_path, ROWS, AB, budget, m=MODELS["m"])[1]["threshold"]["max_error"] == budget


@pytest.mark.parametrize("again", ["x.scored.csv", "link.csv", None])
def test_a_run_without_answers_gives_way_but_takes_only_its_own_files(evaluate, out, tmp_path, again):
    (tmp_path / "x.csv").write_text("text,body\n,Hello\n")
    assert evaluate(tmp_path / "x.csv", *ASKED) == 1
    (out / "notes.scored.txt").write_text("mine")
    (out / "link.csv").symlink_to(out / "x.scored.csv")
    before = (out / "x.scored.csv").read_bytes()
    assert evaluate(out / again if again else STORED / "rows.csv", *ASKED[:3], "body" if again else "text") == 0
    assert (out / "notes.scored.txt").read_text() == "mine"
    assert contents(out).get(out / "x.scored.csv") == (before if again else None)


@pytest.mark.parametrize("text", ['{"epochs": 3}', "[]", '{"format_version": 1}', '{"format_version": 9, "data": []}'])
def test_another_programs_folder_is_left_alone(tmp_path, out, text):
    out.mkdir()
    for name in ("run.json", "predictions.jsonl", "report.json"):
        (out / name).write_text(text)
    before = contents(out)
    with pytest.raises(SetupError, match="another --output"):
        run(tmp_path, ROWS, AB, m=MODELS["m"])
    assert contents(out).items() >= before.items()


def test_the_runs_own_record_cannot_be_its_input(evaluate, out, tmp_path, capsys):
    run(tmp_path, ROWS, AB, m=lambda _: None)
    (out / "predictions.jsonl").write_text(line := '{"state": "Hi.", "questions": {"q": {"type": "noul"}}}\n')
    assert evaluate(out / "predictions.jsonl") == 2
    assert "is an input" in capsys.readouterr().err
    assert (out / "predictions.jsonl").read_text() == line


def test_calibration_replaces_only_its_own_unchanged_file(evaluate, tmp_path, tiny_folder, capsys):
    (data := tmp_path / "d.csv").write_text("text,team\nHello,billing\n")
    flags, file = (data, *ASKED, "--calibrate"), tmp_path / "t.json"
    assert [evaluate(*flags, file, output=tmp_path / name) for name in "ab"] == [0, 0]
    ours = json.loads(file.read_text())
    assert evaluate(*flags, file, "--temperature-file", file) == 2
    for content in (
        ours | {"temperature_by_type": {"noul": 2}},
        {"temperature_by_type": {"noul": 2}, "fingerprint": ours["fingerprint"]},
        {"temperature_by_type": {}},
        json.loads((tiny_folder / "model.json").read_text()),
    ):
        file.write_text(json.dumps(content))
        assert evaluate(*flags, file) == 2
        assert json.loads(file.read_text()) == content
    assert capsys.readouterr().err.count("--calibrate would overwrite") == 5


@pytest.fixture
def resume(evaluate, out, monkeypatch):
    """Runs a stored run's command on a copy. Returns its status, and the indices of the lines that changed."""
    monkeypatch.chdir(FIXTURES / "format-1")

    def call(version, *more):
        if not out.exists():
            shutil.copytree(STORED / version, out)
        before = list(read_predictions(out / "predictions.jsonl"))
        flags = "--escalate-to", "paired-model", "--escalate-below", 1, "--calibrate", out / "temperatures.json"
        status = evaluate(STORED / "rows.csv", *ASKED, *flags, *more, models=["../format-2/model"])
        after = read_predictions(out / "predictions.jsonl")
        return status, [old["index"] for old, new in zip(before, after, strict=True) if old != new]

    return call


def test_a_run_of_format_1_loses_nothing_and_reads_its_long_state_whole(resume, out):
    assert [resume("1"), resume("1")] == [(0, [1]), (0, [])]
    for now, then in ("report.earlier.html", "report.html"), ("report.earlier.json", "report.json"):
        assert (out / now).read_bytes() == (STORED / "1" / then).read_bytes()
    old, new = (read_table(out / name)[1]["warnings"] for name in ("rows.scored.csv", "rows.scored.2.csv"))
    assert ("left out" in old, "left out" in new) == (True, False)


def test_a_run_of_format_1_goes_on_in_the_quick_way_if_asked(resume, out):
    assert [resume("1", "--no-read-all"), resume("1")] == [(0, []), (2, [])]
    assert [path.name for path in out.glob("*.csv")] == ["rows.scored.csv"]


def test_a_run_of_format_1_keeps_its_second_models_precision(resume, out, capsys):
    stored = json.loads((shutil.copytree(STORED / "1", out) / "run.json").read_text())
    stored["model"]["escalation"]["dtype"] = "int8"
    (out / "run.json").write_text(json.dumps(stored))
    assert resume("1") == (2, [])
    assert "its model (escalation)" in capsys.readouterr().err


def test_a_run_of_format_2_resumes(resume, out):
    assert resume("2") == (0, [])
    assert {path.name for path in out.glob("[!.]*")} == {path.name for path in (STORED / "2").glob("[!.]*")}
