import csv
import json
import weakref

import openpyxl
import pytest

from schema_head import load_scorer
from schema_head.evaluation import engines, run
from schema_head.evaluation.predictions import read_predictions
from schema_head.scoring import loading
from tests.data.test_inputs import workbook
from tests.support import (
    CHECKPOINT,
    FIXTURES,
    QUESTIONS,
    ROOT,
    RUNNER_REPORT,
    assert_same,
    request,
    write_model,
)

EXAMPLE = [
    ROOT / "examples" / "tickets.csv",
    "--questions",
    ROOT / "examples" / "questions.json",
    "--text-column",
    "text",
]
HOSTILE = '=HYPERLINK("x")</pre><script>document.title="run"</script><img src="a.png">'


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))
    return ["--questions", tmp_path / "q.json"]


def report(folder):
    return json.loads((folder / "report.json").read_text())


def predictions(folder):
    return list(read_predictions(folder / "predictions.jsonl"))


def test_the_runners_records_give_its_figures(evaluate, out):
    assert evaluate(FIXTURES / "runner" / "records.jsonl", models=[CHECKPOINT]) == 0
    assert report(out)["suites"].keys() == RUNNER_REPORT["suites"].keys()
    for name, suite in RUNNER_REPORT["suites"].items():
        assert report(out)["suites"][name]["clean"] == pytest.approx(suite["clean"], abs=1e-3)


def test_rows_keep_their_order_and_bad_ones_their_place(evaluate, out, tmp_path, scorer, capsys):
    bodies = [request("word " * 50), request("the " * 9000), request("a", temperature=2), {"state": 1}, request("b c")]
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, bodies)))
    assert evaluate(tmp_path / "d.jsonl", "--permutations", 2) == 1
    lines = predictions(out)
    assert [line.get("error", {}).get("code") for line in lines] == [None, "too_long", None, "invalid_request", None]
    for index in (0, 2, 4):
        options = bodies[index]["options"] | {"permutations": 2}
        assert_same(lines[index]["response"], scorer.score(bodies[index] | {"options": options}))
    assert "d.jsonl, line 2: The state has 9000 tokens" in capsys.readouterr().err
    assert (report(out)["errors"], report(out)["rotation"]["choice"]["n"], report(out)["overall"]["clean"]) == (
        2,
        3,
        {"n": 0},
    )


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_run_resumes_with_each_row_once(evaluate, out, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(run, "CHUNK_ROWS", 5)
    answer, asked = engines.LocalEngine.outcomes, []

    def dying(engine, bodies):
        asked.append(len(bodies))
        if len(asked) == 3:
            raise fault
        return answer(engine, bodies)

    monkeypatch.setattr(engines.LocalEngine, "outcomes", dying)
    assert evaluate(*EXAMPLE) == 2
    assert not (out / "report.json").exists()
    with (out / "predictions.jsonl").open("a") as file:
        file.write('{"index": 10, "id"')
    assert evaluate(*EXAMPLE) == 0
    assert sum(asked[3:]) == 24 - 10
    assert [line["id"] for line in predictions(out)] == [str(number) for number in range(1, 25)]
    assert evaluate(*EXAMPLE, output=tmp_path / "whole") == 0
    assert report(out)["overall"]["clean"] == pytest.approx(report(tmp_path / "whole")["overall"]["clean"], abs=1e-4)


def test_another_run_is_never_resumed(evaluate, out, tmp_path, t5_snapshot, capsys):
    assert evaluate(*EXAMPLE) == 0
    before = (out / "predictions.jsonl").read_bytes()
    edited = tmp_path / "tickets.csv"
    edited.write_text(EXAMPLE[0].read_text().replace("Nine", "Four"))
    (tmp_path / "t.json").write_text('{"temperature_by_type": {"noul": 2}}')
    for arguments, keywords, cause in (
        ([edited, *EXAMPLE[1:]], {}, "its data"),
        (EXAMPLE[:3], {}, "its questions or columns"),
        ([*EXAMPLE, "--permutations", 2], {}, "its permutations"),
        ([*EXAMPLE, "--temperature-file", tmp_path / "t.json"], {}, "its model"),
        (EXAMPLE, {"models": [write_model(tmp_path / "tiny", t5_snapshot, seed=1)]}, "its model"),
        (EXAMPLE, {"output": tmp_path}, "holds other files"),
        ([*EXAMPLE, "--calibrate", edited], {}, "would overwrite"),
    ):
        assert evaluate(*arguments, **keywords) == 2
        assert cause in capsys.readouterr().err
    assert (out / "predictions.jsonl").read_bytes() == before


def test_calibration_writes_what_the_server_reads(evaluate, out, tmp_path, tiny_folder):
    assert evaluate(EXAMPLE[0], *EXAMPLE, "--calibrate", tmp_path / "new" / "t.json", "--max-error", 0.05) == 0
    metadata = load_scorer(model=tiny_folder, temperature_file=tmp_path / "new" / "t.json")[0].score(request())[
        "metadata"
    ]
    assert metadata["temperature_by_type"] == report(out)["calibration"]["temperature_by_type"]
    assert (len(metadata["temperature_by_type"]), metadata["x_warnings"]) == (3, [])
    assert report(out)["threshold"]["overall"]["threshold"] is None
    assert sorted(path.name for path in out.glob("*.csv")) == ["tickets.scored.csv", "tickets_2.scored.csv"]


def test_min_accuracy_sets_the_status(evaluate, out, tmp_path, questions, capsys):
    assert evaluate(*EXAMPLE, "--min-accuracy", 0.99) == 3
    assert evaluate(*EXAMPLE, "--min-accuracy", report(out)["overall"]["clean"]["acc"]) == 0
    (tmp_path / "d.csv").write_text("text,dept\nHello,sales\n")
    assert evaluate(tmp_path / "d.csv", *questions, "--min-accuracy", 0, output=tmp_path / "other") == 2
    assert "need gold labels" in capsys.readouterr().err
    assert (
        evaluate(
            tmp_path / "d.csv",
            *questions,
            "--min-accuracy",
            0,
            "--label-column",
            "team=dept",
            output=tmp_path / "other",
        )
        == 0
    )


def test_models_are_loaded_in_turn_and_compared(evaluate, out, tiny_folder, monkeypatch):
    load, alive = loading.load, []

    def watched(settings, choice):
        assert all(reference() is None for reference in alive)
        scorer = load(settings, choice)
        alive.append(weakref.ref(scorer.models[0].predictor.shared.backbone.module))
        return scorer

    monkeypatch.setattr(loading, "load", watched)
    assert evaluate(*EXAMPLE, models=[tiny_folder, CHECKPOINT]) == 0
    first, second = (report(out / name)["overall"]["clean"]["acc"] for name in ("tiny", "checkpoint"))
    assert report(out)["comparison"]["pairs"][0]["acc"]["difference"] == pytest.approx(second - first)
    assert 'href="./checkpoint/report.html"' in (out / "report.html").read_text()
    assert len(alive) == 2


def test_a_scored_csv_loses_nothing_and_runs_nothing(evaluate, out, tmp_path, questions):
    with (tmp_path / "d.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["text", "error"], [HOSTILE, "-1.5"], ["a", "b", "@extra"], ["-2+3", "é"]]
        )
    assert evaluate(tmp_path / "d.csv", *questions, "--text-column", "text") == 1
    with (out / "d.scored.csv").open(encoding="utf-8-sig", newline="") as file:
        first, bad, last = csv.DictReader(file, delimiter=";")
    assert (first["text"], first["error"], last["text"], last["error"]) == (f"'{HOSTILE}", "-1.5", "'-2+3", "é")
    assert "line 3" in bad["error_2"]
    assert (bad["team_answer"], bad[None]) == ("", ["'@extra"])
    answers = predictions(out)[2]["response"]["answers"]
    assert last["team_answer"] == answers["team"]["choice"]
    assert float(last["mood_score"]) == pytest.approx(answers["mood"]["score"], abs=1e-6)


def test_a_scored_workbook_keeps_types_and_has_no_formula(evaluate, out, tmp_path, questions):
    book = openpyxl.load_workbook(workbook(tmp_path / "d.xlsx", Data=[["n", "text"], [1.5, HOSTILE]]))
    book["Data"]["B2"].data_type = "s"
    book.save(tmp_path / "d.xlsx")
    assert evaluate(tmp_path / "d.xlsx", *questions) == 0
    number, text, team, probability, *_ = openpyxl.load_workbook(out / "d.scored.xlsx")["Data"][2]
    assert (number.value, text.value, text.data_type, probability.data_type) == (1.5, HOSTILE, "s", "n")
    assert team.value in QUESTIONS["team"]["criteria"]
