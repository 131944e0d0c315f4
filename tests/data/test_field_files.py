"""Files as people really have them, through the commands. Every line is scored, or counted and kept as not scored."""

import csv
import errno
import json
import shutil
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from schema_head.data.inputs import find_files, read_questions
from schema_head.data.tables import Reading
from schema_head.protocol import SetupError
from schema_head.training.data import read_data
from schema_head.training.workspace import workspace
from tests.data.test_inputs import CLEAN, EXPECTED, read, workbook
from tests.support import FIXTURES, ROOT
from tests.test_eval_head import predictions, report

FILES = FIXTURES / "files"
ASKED = ["--questions", ROOT / "examples" / "questions.json"]
FLAGS = [*ASKED, "--text-column", "text"]
QUESTIONS = read_questions(ASKED[1])


def scored(folder, delimiter=","):
    (path,) = folder.glob("*.scored.*")
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def field(name, **reading):
    return read(FILES / name, questions=QUESTIONS, **reading)


def test_quotes_in_a_tsv_are_text():
    assert [(text, gold["team"]) for _, text, gold in field("swallow.tsv") + field("quote.tsv")] == [
        ('"Where is my parcel', "shipping"),
        ("Charged twice", "billing"),
        ("Forgot password", "account"),
        ('Do you sell a monitor of 27"', "sales"),
        ("Hello", "sales"),
        ('"Great" service, not', "sales"),
        ("Where is it", "shipping"),
    ]


def test_an_unclosed_quote_costs_one_row_which_is_kept(evaluate, out, capsys):
    assert evaluate(FILES / "unclosed.csv", *FLAGS) == 1
    assert "4 of 5 rows scored" in capsys.readouterr().out
    rows = scored(out)
    assert [row["id"] for row in rows] == ["1", '2,"Where is my parcel,shipping', "3", "4", "5"]
    assert [bool(row["error"]) for row in rows] == [False, True, False, False, False]


def test_a_run_that_hid_rows_is_mended_when_it_resumes(evaluate, out):
    evaluate(FILES / "unclosed.csv", *FLAGS)
    first, second, *_ = (out / "predictions.jsonl").read_text().splitlines(keepends=True)
    (out / "predictions.jsonl").write_text(first + second.replace("line 3", "lines 3 to 6"))
    assert evaluate(FILES / "unclosed.csv", *FLAGS) == 1
    assert [line["place"][-7:] for line in predictions(out)] == [f" line {n}" for n in range(2, 7)]


WORDS = st.lists(st.sampled_from(["late", "box", "Hi,", '"', '27"', '"Good"', '"so']), min_size=1, max_size=4)


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(WORDS.map(" ".join), min_size=1, max_size=12), st.sampled_from([",", ";", "\t"]))
@example(["Hi,", '"', '"'], ",")
def test_every_line_of_a_file_without_quoting_is_one_row(tmp_path, texts, mark):
    lines = [mark.join((f"r{n}", text, "sales")) for n, text in enumerate(texts)]
    path = tmp_path / ("t.tsv" if mark == "\t" else "t.csv")
    rows = read(path, "\n".join([mark.join(("id", "text", "team")), *lines, ""]))
    assert len(rows) == len(lines)
    for n, (row, text) in enumerate(zip(rows, texts, strict=True)):
        if isinstance(row, str):
            assert f"line {n + 2}:" in row
            assert '"' in text or mark in text
        else:
            assert (row[0], row[2]) == (f"r{n}", {"team": "sales"})
            assert row[1].replace('"', "").strip() == text.replace('"', "").strip()


PROSE = st.lists(st.sampled_from(["late", "Hi, ", "so; ", '"', "\n", "\n\n", " 1,000 ", " "]), max_size=8).map("".join)


@settings(max_examples=150, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(PROSE.map("a{}z".format), min_size=1, max_size=8), st.sampled_from([",", ";", "\t"]), st.booleans())
def test_a_rightly_quoted_file_is_read_as_it_was_written(tmp_path, texts, mark, with_id):
    with (path := tmp_path / "t.csv").open("w", newline="") as file:
        rows = [("id", "text", "team"), *((n, text, "sales") for n, text in enumerate(texts))]
        csv.writer(file, delimiter=mark).writerows(row[not with_id :] for row in rows)
    assert [row[1] for row in read(path)] == texts


def test_a_second_table_in_a_workbook_is_never_passed_over(tmp_path):
    with pytest.raises(SetupError, match=r"\['Labelled', 'New'\].*--sheet"):
        field("two-sheets.xlsx")
    path = workbook(tmp_path / "t.xlsx", Data=[["text"], ["Hi"]], Totals=[["month", "sum"], ["May", 3]])
    (file,) = find_files([path], Reading(QUESTIONS, "text"))
    assert ["only the sheet 'Data' is read, and not ['Totals']" in one for one in file.notices()] == [True]


def trained_on(path, column="team"):
    said = []
    data = read_data([path], Reading(text_column="text"), [column], Path("unused"), said.append)
    return list(data.questions[column].question.options), len(data.records), said


def test_missing_labels_are_counted_and_make_no_class(tmp_path):
    options, rows, (said,) = trained_on(FILES / "na.csv")
    assert (options, rows) == (["account", "billing", "sales", "shipping"], 7)
    assert said.startswith("1 of the 8 rows have no label")
    (tmp_path / "t.csv").write_text("text,region\na,EU\nb,NA\nc,\n")
    assert trained_on(tmp_path / "t.csv", "region")[:2] == (["EU", "NA"], 2)


def test_a_label_takes_its_commonest_spelling(tmp_path):
    options, rows, _ = trained_on(FILES / "case.csv")
    assert ([name.lower() for name in sorted(options, key=str.lower)], rows) == (
        sorted(QUESTIONS["team"]["criteria"]),
        8,
    )
    (tmp_path / "t.csv").write_text("text,team\na,Billing\nb,billing\nc,billing\nd,sales\n")
    assert trained_on(tmp_path / "t.csv")[0] == ["billing", "sales"]


def test_a_first_row_of_data_is_not_taken_for_a_header(tmp_path):
    with pytest.raises(SetupError, match=r"line 1 seems to be a row of data.*Nine days"):
        field("nohead.csv", text_column=None)
    with pytest.raises(SetupError, match="a row of data"):
        read(tmp_path / "t.csv", "My box is late again,post\nSo is mine,post\n", text_column=None)
    survey = "How did you like the stay?,What could we do better?\nFine,Nothing\n"
    assert len(read(tmp_path / "t.csv", survey, text_column=None)) == 1


def test_levels_that_may_count_from_1():
    with pytest.raises(SetupError, match="no row has level 0 of 'mood'"):
        field("from1.csv")


@pytest.mark.parametrize("name", ["flat.jsonl", "state_flat.jsonl", "array.json"])
def test_flat_json_is_a_table(name, evaluate, out):
    assert field(name) == field("cp1252.csv", encoding="cp1252")
    assert trained_on(FILES / name)[1] == 8
    assert evaluate(FILES / name, *FLAGS) == 0
    assert (report(out)["labelled_questions"], [row["id"] for row in scored(out)]) == (24, list("12345678"))


def test_flat_json_keeps_nested_values_and_bad_lines(tmp_path):
    turns = [{"role": "user", "content": "Hi"}]
    lines = [json.dumps({"text": turns, "urgent": True}), "{oops", json.dumps({"team": "sales", "text": "Yes"})]
    first, bad, last = read(tmp_path / "t.jsonl", "\n".join(lines))
    assert (first, last) == (("t:1", turns, {"urgent": "true"}), ("t:3", "Yes", {"team": "sales"}))
    assert "line 2: Invalid JSON" in bad
    request = {"state": "Hi", "team": "sales", "options": {"permutations": 2}}
    assert read(tmp_path / "t.json", json.dumps([request])) == [("t:1", "Hi", {"team": "sales"})]


def test_tab_separated_text_and_parquet(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    frame = pd.read_csv(tmp_path / "t.csv")
    frame.to_csv(tmp_path / "t.txt", sep="\t", index=False)
    frame.assign(mood=float("nan")).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.txt") == read(tmp_path / "t.parquet") == EXPECTED
    with pytest.raises(SetupError, match=r"t\.parquet: .*Parquet"):
        read(tmp_path / "t.parquet", CLEAN)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(SetupError, match=r"schema-head\[parquet\]"):
        read(tmp_path / "t.parquet")


def test_another_encoding_stops_before_anything_is_written(evaluate, out, capsys):
    assert evaluate(FILES / "cp1252.csv", *FLAGS) == 2
    assert "line 3 is not utf-8 text" in capsys.readouterr().err
    assert not out.exists()
    assert evaluate(FILES / "cp1252.csv", *FLAGS, "--encoding", "cp1252") == 0
    assert scored(out)[1]["text"].startswith("Café “bill”")


def test_a_workbooks_formats_and_text_are_kept(evaluate, out, tmp_path):
    evaluate(FILES / "formats.xlsx", *FLAGS)
    cells = openpyxl.load_workbook(out / "formats.scored.xlsx").active[2]
    assert [(cell.value, cell.number_format) for cell in cells[:2]] == [(501, "00000"), (0.25, "0%")]
    path = workbook(tmp_path / "t.xlsx", Data=[["text"], ["img_x1080_a.png"], ["a_x005F_x1080_b_x000D_\nc"]])
    expected = ["img_x1080_a.png", "a_x1080_b\nc"]
    assert [row[1] for row in read(path)] == expected
    evaluate(path, *FLAGS, output=tmp_path / "second")
    assert [row[1] for row in read(tmp_path / "second" / "t.scored.xlsx")] == expected


def test_earlier_runs_in_a_folder_are_not_its_data(evaluate, tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.copy(FILES / "quote.tsv", data)
    assert [evaluate(data, *FLAGS, output=data / name) for name in ("run1", "run2")] == [0, 0]
    assert report(data / "run2")["requested_records"] == 2


def test_a_command_that_did_no_work_does_not_block_its_correction(evaluate, out, tmp_path):
    (data := tmp_path / "t.csv").write_text("text,body\n,Hello\n")
    assert [evaluate(data, *ASKED, "--text-column", name) for name in ("text", "body", "text")] == [1, 0, 2]
    with pytest.raises(KeyError), workspace(tmp_path / "m", "first"):
        raise KeyError
    with workspace(tmp_path / "m", "second") as folder:
        assert {path.name for path in folder.iterdir()} == {"lock", "run-second"}


def test_a_full_disk_names_its_path(evaluate, out, tmp_path, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("schema_head.evaluation.run.prediction", full)
    assert evaluate(FILES / "quote.tsv", *FLAGS) == 2
    assert "predictions.jsonl cannot be written: No space" in capsys.readouterr().err
    with pytest.raises(SetupError, match=r"m\.training cannot be written: No space"), workspace(tmp_path / "m", "a"):
        full()


def test_a_misspelt_label_is_told_the_nearest(tmp_path):
    near, far = read(tmp_path / "t.csv", "text,team\na,biling\nb,legal\n")
    assert near.endswith("Is it 'billing'?")
    assert "Is it" not in far
