"""Partly labelled tables: the rows to label next, the labels to check, and the way back into training."""

import html
import re
import shlex

import openpyxl
import pytest
import torch

import train_head
from schema_head.data.tables import Reading
from schema_head.protocol import SetupError
from schema_head.training import doubtful, review
from schema_head.training.data import read_data
from tests.evaluation.scripted import parsed
from tests.training.tables import read_table, row, train, write_table

HEADER = ("ticket", "text", "team")
WRONG, FORMULA = 4, "=1+1 price café"
MARKUP = f"{row(WRONG)[0]} <b>"


def export():
    rows = [[f"T{n}", *row(n)[:2]] for n in range(90)] + [[f"T{n}", row(n)[0], ""] for n in range(90, 120)]
    rows[WRONG][1:] = MARKUP, "shipping"
    return [*rows, ["T120", FORMULA, "N/A"]]


def gold(*paths, encoding="utf-8"):
    data = read_data(paths, Reading({}, "text", encoding=encoding), ["team"], paths[0].parent / "m", print)
    return {one.request.state: one.gold["team"].name for one in data.records}, len(data.unlabelled)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("export") / "tickets.csv", export(), HEADER)


@pytest.fixture(scope="module")
def model(place, table):
    return train(place, table.with_name("model"), data=table, columns=["team"])


def test_unlabelled_rows_are_listed_with_their_columns_and_a_guess(model):
    rows = {one["ticket"]: one for one in read_table(model / "label-next.csv")}
    assert rows.keys() == {f"T{n}" for n in range(90, 121)}
    assert list(rows["T90"]) == [*HEADER, "team_guess", "team_probability", "schema_head_row"]
    assert {rows[f"T{n}"]["team"] for n in range(90, 120)} == {""}
    assert sum(rows[f"T{n}"]["team_guess"] == row(n)[1] for n in range(90, 120)) > 25
    assert rows["T120"]["text"] == f"'{FORMULA}"


def test_the_wrong_label_is_the_first_suspect(model):
    first = read_table(model / "suspect-labels.csv")[0]
    assert (first["ticket"], first["team"]) == (f"T{WRONG}", "shipping")
    assert first["team_guess"] in {"billing", "sales"}


def test_the_report_has_both_lists_as_text(model):
    page = (model / "report.html").read_text()
    assert all(part in page for part in ("Rows to label next", "Labels to check", "&lt;b&gt;"))


def test_the_report_names_each_row_and_gives_a_command_that_works(model):
    page, said = (model / "report.html").read_text(), parsed(model / "report.html")[1]
    assert f"Row tickets:{WRONG + 2} · " in said
    assert f"{MARKUP} team: the label is shipping, but the model guesses" in said
    assert all(f'href="./{name}"' in page for name in (review.NEXT_FILE, review.SUSPECTS_FILE))
    command = shlex.split(html.unescape(re.findall("<pre>(.*)</pre>", page)[-1]))
    assert str(model / review.SUSPECTS_FILE) in command
    train_head.main(command[1:])
    assert (model.with_name("model-2") / "model.json").exists()


def test_the_report_says_what_the_terminal_says(place, tmp_path, capsys):
    table = write_table(tmp_path / "few.csv", [*map(row, range(30)), ["No label yet.", "", ""]])
    model = train(place, tmp_path / "m", data=table)
    said, lines = parsed(model / "report.html")[1], capsys.readouterr().out.splitlines()
    verdict = [line for line in lines if str(model) not in line]
    assert verdict[0].startswith("It was trained on 30 of the 31 rows read.")
    assert (any(line.startswith("Not calibrated") for line in verdict), all(line in said for line in verdict)) == (
        True,
        True,
    )
    assert not any(part in said for part in ("fitted the temperatures", "predictions.jsonl", "report.json"))


def test_filled_in_lists_are_merged_by_row(model, table, tmp_path):
    rows = read_table(model / "label-next.csv") + read_table(model / "suspect-labels.csv")[:1]
    answers = {"T120": "legal", "T91": "Sales", f"T{WRONG}": "sales"}
    filled = [(one | {"team": answers.get(one["ticket"], "")}).values() for one in reversed(rows)]
    done = write_table(tmp_path / "done.csv", filled, list(rows[0]), delimiter=";")
    sorted_anew = write_table(tmp_path / "again.csv", reversed(export()), HEADER)
    expected = gold(table)[0] | {FORMULA: "legal", row(91)[0]: "sales", MARKUP: "sales"}
    assert gold(table, done) == gold(done, sorted_anew) == (expected, 29)


def test_a_list_without_its_table_is_refused(model):
    with pytest.raises(SetupError, match=r"label-next\.csv.*in none of the other inputs"):
        gold(model / "label-next.csv")


def test_a_models_lists_are_not_data_when_its_folder_is_read(model, table):
    assert gold(table.parent) == gold(table)


def test_a_list_is_written_as_its_table_was(place, tmp_path):
    table = write_table(tmp_path / "t.csv", export(), HEADER, "cp1252", delimiter=";")
    model = train(
        place, tmp_path / "m", "--encoding", "cp1252", "--config", place / "untuned.toml", data=table, columns=["team"]
    )
    assert f"'{FORMULA}" in [one["text"] for one in read_table(model / "label-next.csv", "cp1252", delimiter=";")]
    assert gold(table, model / "label-next.csv", encoding="cp1252") == gold(table, encoding="cp1252")


def test_a_list_goes_back_beside_a_workbook(place, tmp_path, capsys):
    book = openpyxl.Workbook()
    for cells in [HEADER, *export()[:-1]]:
        book.active.append(cells)
    book.save(table := tmp_path / "t.xlsx")
    flags = "--sheet", "Sheet", "--config", place / "untuned.toml"
    rows = read_table(train(place, tmp_path / "a", *flags, data=table, columns=["team"]) / "label-next.csv")
    done = write_table(
        tmp_path / "d.csv", [(one | {"team": one["team_guess"]}).values() for one in rows], list(rows[0])
    )
    second = train(place, tmp_path / "b", *flags, data=[table, done], columns=["team"])
    assert "Trained on 120 records" in (second / "README.md").read_text()
    assert not (second / "label-next.csv").exists()


def test_only_a_sample_of_very_many_rows_is_read(table, monkeypatch):
    monkeypatch.setattr(review, "CANDIDATES", 7)
    data = read_data([table], Reading({}, "text"), ["team"], table.parent / "m", print)
    assert [one.record.gold for one in review.candidates(data)] == [{}] * 7


def test_rows_are_picked_for_doubt_and_variety():
    p = torch.tensor([[0.5, 0.5], [0.51, 0.49], [0.6, 0.4], [0.99, 0.01], [0.5, 0.5]])[:, None]
    vectors, unlabelled = torch.eye(4)[[0, 0, 1, 2, 3]], torch.tensor([[1], [1], [1], [1], [0]])
    assert doubtful.worth_labelling(p, unlabelled, vectors, 2) == [0, 2]


def test_suspects_are_disputed_rows_worst_first():
    p = torch.tensor([[0.4, 0.6], [0.9, 0.1], [0.01, 0.99], [0.01, 0.99]])[:, None]
    assert doubtful.suspects(p, torch.tensor([[1, 0], [1, 0], [1, 0], [0, 0]])[:, None]) == [2, 0]
