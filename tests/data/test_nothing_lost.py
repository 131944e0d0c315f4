"""Files that could be misread in silence give the right rows, or a message that names the cause."""

import json

import pandas as pd
import pytest

from schema_head.data.cells import Grid
from schema_head.data.flags import Parser, add_data_flags
from schema_head.data.inputs import all_rows, find_files
from schema_head.data.tables import Reading
from schema_head.data.writers import write_table
from schema_head.protocol import SetupError, Tags
from tests.data.test_field_files import FILES, field
from tests.data.test_inputs import CLEAN, EXPECTED, read, workbook
from tests.support import QUESTIONS, request

FRAME = pd.DataFrame({"id": [1, 2], "text": ["Late, again", "Café bill"], "team": ["shipping", "billing"]})
FRAME["urgent"] = ["yes", "no"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("state-field.jsonl", r"no field 'text'.*\['state', 'body', 'team'\]"),
        ("header-lower.csv", "line 13 seems to be the header"),
        ("appended.csv", "line 1 is a header.*line 32 is another"),
    ],
)
def test_a_field_file_that_is_ambiguous(name, cause):
    with pytest.raises(SetupError, match=cause):
        field(name)


def test_the_field_files_that_are_not():
    assert [row[1] for row in field("options-field.jsonl")] == [row[1] for row in field("pandas-columns.json")]
    assert len(field("pandas-columns.json", text_column=None)) == 24
    for name, mark in (("multi-line.csv", ","), ("multi-line.tsv", "\t")):
        texts = [f"Please refund these\nlamp{mark}2\ndesk{mark}1", "Where is my parcel?"]
        assert [row[1] for row in read(FILES / name)] == texts


@pytest.mark.parametrize("text_column", ["text", None])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("7,It is late,shipping,yes\n" + CLEAN, "line 2 seems to be the header"),
        ("7,It is late\n" + CLEAN, "line 2 seems to be the header"),
        ("Late\n" * 6 + CLEAN, "line 7 .* the header"),
        ("id,text\n7,Hi\n\n" + CLEAN, "line 1 is a header.*line 4 is another"),
        (CLEAN + "id,text\n7,Hi\n", "line 1 is a header.*line 4 is another"),
        (CLEAN + "7,Hi\n" * 60 + "ID,team,Text\n8,sales,Hi\n", "line 1 is a header.*line 64 is another"),
    ],
    ids=["row", "short row", "many", "older", "narrower", "reordered"],
)
def test_rows_are_never_taken_for_a_title_nor_read_by_the_wrong_header(tmp_path, content, cause, text_column):
    with pytest.raises(SetupError, match=cause):
        read(tmp_path / "t.csv", content, text_column=text_column)


def test_a_header_far_down_or_in_a_workbook_is_named(tmp_path):
    with pytest.raises(SetupError, match="line 81 seems to be the header"):
        read(tmp_path / "t.csv", "7,Hi,sales,no\n" * 80 + CLEAN)
    with pytest.raises(SetupError, match="row 2 seems to be the header"):
        read(workbook(tmp_path / "t.xlsx", Data=[["Hi", "sales"], ["text", "team"], ["Bye", "sales"]]))


def test_a_title_is_quoted_in_its_notice(tmp_path):
    path = tmp_path / "t.csv"
    assert read(path, "Exported,today\n\n" + CLEAN) == EXPECTED
    (notice,) = find_files([path], Reading(QUESTIONS, "text"))[0].notices()
    assert notice.endswith("as a title: ['Exported today'].")


@pytest.mark.parametrize("mark", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("columns", "text"),
    [(["id", "text"], "Order\n2|lamp\n3|desk"), (["id", "text", "team"], "Item|n\nlamp|2|3\ndesk|1")],
)
def test_a_cell_whose_lines_look_like_rows_stays_one_cell(tmp_path, mark, columns, text):
    frame = FRAME.assign(text=[text.replace("|", mark), "Hi"])[columns]
    assert [row[1] for row in read(tmp_path / "t.csv", frame.to_csv(sep=mark, index=False))] == list(frame["text"])


def test_stray_quotes_among_tabs_without_ids(tmp_path):
    lines = 'sales\t"Hi\nbilling\tTwice\nsales\tOf 27"\n\t\n'
    with pytest.raises(SetupError, match="line 2: a quote here pairs up"):
        read(tmp_path / "t.tsv", "team\ttext\n" + lines)
    assert len(read(tmp_path / "t.tsv", 'team\ttext\nsales\t"So" good\n' + lines)) == 4


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_what_pandas_writes_as_json(tmp_path, orient, indent):
    assert read(tmp_path / "t.json", FRAME.set_axis([9, 4]).to_json(orient=orient, indent=indent)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [FRAME.set_axis(["a", "b"]).to_dict(), FRAME.to_dict("list"), {"count": 2, "rows": FRAME.to_dict("records")}],
)
def test_many_rows_in_one_object_are_never_scored_as_one(tmp_path, content):
    with pytest.raises(SetupError, match="may be one row or hold many"):
        read(tmp_path / "t.json", json.dumps(content), text_column=None)


@pytest.mark.parametrize("name", ["options", "questions", "record", "assets", "images"])
def test_a_tables_field_may_have_the_name_of_a_requests(tmp_path, name):
    line = json.dumps({"id": 1, "text": "Hi", name: {"A": "x"}})
    assert read(tmp_path / "t.jsonl", line) == [("1", "Hi", {})]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"state": "open", "body": "Late" * 2}, "no field 'text'"),
        ({"state": "New South Wales", "body": "So late", "options": {}}, "no field 'text'"),
        (request() | {"text": "Hi"}, "'text' would not be read"),
    ],
)
def test_another_field_is_never_read_in_place_of_the_named_one(tmp_path, row, cause):
    with pytest.raises(SetupError, match=cause):
        read(tmp_path / "t.jsonl", json.dumps(row))


def test_a_request_without_a_state_is_no_table(tmp_path):
    (bad,) = read(tmp_path / "t.jsonl", json.dumps({"body": "Hi", "questions": QUESTIONS}))
    assert "state: Field required" in bad


def test_an_option_beside_the_state_makes_its_row_bad(tmp_path):
    rows = [request("a") | {"permutations": 2}, request("b") | {"evidence": "Page 2"}]
    bad, good = read(tmp_path / "t.json", json.dumps(rows))
    assert ("permutations is not read here" in bad, good[1]) == (True, "b")


def test_binary_cells_are_text_or_make_their_row_bad(tmp_path):
    texts = ["Café".encode(), b"\x89PNG"]
    pd.DataFrame({"text": texts, "parts": [[b"a"], [b"b"]], "image": [b"\xff"] * 2}).to_parquet(tmp_path / "t.parquet")
    good, bad = read(tmp_path / "t.parquet", text_column=("text", "parts"))
    assert good[1] == {"text": "Café", "parts": ["a"]}
    assert "row 2: The column 'text' holds bytes that are not UTF-8" in bad


def test_a_workbook_holds_the_characters_that_xml_cannot(tmp_path):
    text = "a\ufffeb\uffffc\x01d"
    write_table(tmp_path / "t.xlsx", Grid(lambda: iter(()), sheet="Data"), [(["text"], ()), ([text], ())])
    assert read(tmp_path / "t.xlsx")[0][1] == text


def test_a_folder_gives_all_its_data_and_names_the_rest(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_json(tmp_path / "b.json")
    FRAME[:1].to_parquet(tmp_path / "b.parquet")
    others = {"c.json": {"text": "Hi"}, "questions.json": QUESTIONS, "settings.json": {"seed": 1}, "notes.txt": ""}
    for name, content in (others | {"m.training/lock": "", "m.training/x.json": [1]}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content, indent=1))
    files = find_files([tmp_path], Reading(QUESTIONS, "text"))
    assert [row.request.state for row in all_rows(files)] == [*FRAME["text"], *FRAME["text"], "Late, again", "Hi"]
    (notice,) = (notice for file in files for notice in file.notices())
    assert ": a.parquet (a copy of a.csv), notes.txt, questions.json, settings.json. " in notice


@pytest.mark.parametrize("cell", ['["late", "a, b"]', "['late', 'a, b']", "['late' 'a, b']"])
def test_a_list_is_a_rows_tags(tmp_path, cell):
    tags = Tags("tags", ",", ("late", "a, b", "lost"))
    content = pd.DataFrame({"text": ["x", "y"], "tags": [cell, "[]"]}).to_csv(index=False)
    rows = read(tmp_path / "t.csv", content, questions={name: {"type": "noul"} for name in tags.names}, tags=tags)
    assert [list(gold.values()) for _, _, gold in rows] == [["true", "true", "false"], ["false"] * 3]


def test_several_text_columns_are_all_read(tmp_path):
    content = "id,subject,Body,team\n1,Late,Where is it?,sales\n2,,Hi,sales\n3,,,sales\n"
    *good, bad = read(tmp_path / "t.csv", content, text_column=("Subject", "Body"))
    assert [row[1] for row in good] == [{"Subject": "Late", "Body": "Where is it?"}, {"Subject": "", "Body": "Hi"}]
    assert "line 4: The row has no text" in bad
    for path, given in ((tmp_path / "t.csv", None), (tmp_path / "t.jsonl", '{"state": "a", "Body": "b"}')):
        with pytest.raises(SetupError, match=r"no (column|field) 'Note'"):
            read(path, given, text_column=("Body", "Note"))
    with pytest.raises(SetupError, match="also a gold column"):
        read(tmp_path / "t.csv", text_column=("Body", "team"))


def test_no_repeated_flag_is_dropped(capsys):
    add_data_flags(parser := Parser(""), questions="", label_column="")
    for names, stored in (("a", "a"), ("aa", "a"), ("aba", ("a", "b"))):
        flags = [f"--text-column={name}" for name in names]
        assert parser.parse_args(["t.csv", *flags, f"--sheet={names}", f"--sheet={names}"]).text_column == stored
    with pytest.raises(SystemExit):
        parser.parse_args(["t.csv", "--encoding", "utf-8", "--encoding", "cp1252"])
    assert "--encoding: it is given twice" in capsys.readouterr().err
