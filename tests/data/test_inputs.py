import datetime
import gzip
import json

import openpyxl
import pytest

from schema_head.data.inputs import all_rows, find_files, read_questions
from schema_head.data.labels import read_gold, read_soft_label
from schema_head.data.records import BadRow
from schema_head.data.tables import Reading
from schema_head.protocol.errors import RequestError, SetupError
from schema_head.protocol.request import parse_request
from tests.support import QUESTIONS, request

CLEAN = 'id,text,team,urgent\n1,"Late, again",shipping,yes\n2,Café bill,billing,no\n'
EXPECTED = [
    ("1", "Late, again", {"team": "shipping", "urgent": "true"}),
    ("2", "Café bill", {"team": "billing", "urgent": "false"}),
]
STARS = {"type": "score", "criteria": ["1 star", "2 stars", "3 stars"]}


def read(path, content=None, **reading):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = all_rows(find_files([path], Reading(**{"questions": QUESTIONS, "text_column": "text"} | reading)))
    return [
        str(r) if isinstance(r, BadRow) else (r.id, r.request.state, {k: g.name for k, g in r.gold.items()})
        for r in rows
    ]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def gold(question, label):
    return read_gold("q", parse_request(request("", {"q": question})).questions["q"], label, "q").name


@pytest.mark.parametrize(
    ("question", "labels", "name"),
    [
        (QUESTIONS["urgent"], [True, 1, "Yes", " TRUE ", "y", "1.0"], "true"),
        (QUESTIONS["urgent"], [False, 0, "no", "F"], "false"),
        (QUESTIONS["team"], ["billing", "BILLING\xa0", "charges and refunds"], "billing"),
        (QUESTIONS["mood"], [2, 2.0, "2", "Angry", "2,0"], "2"),
        ({"type": "choice", "criteria": {"a": None, "A": None}}, ["A"], "A"),
        ({"type": "choice", "criteria": {"late_parcel": None, "7": None}}, ["Late parcel"], "late_parcel"),
        (STARS, [1, "2", "2 Stars"], "1"),
    ],
)
def test_labels_as_people_write_them(question, labels, name):
    assert {gold(question, label) for label in labels} == {name}


@pytest.mark.parametrize(
    ("question", "label"),
    [
        (QUESTIONS["urgent"], "maybe"),
        (QUESTIONS["team"], 1),
        (QUESTIONS["mood"], "1.5"),
        (QUESTIONS["mood"], True),
        (STARS, "0"),
        ({"type": "choice", "criteria": {"ab": None, "Ab": None}}, "AB"),
    ],
)
def test_a_label_is_never_guessed(question, label):
    with pytest.raises(RequestError, match="The label"):
        gold(question, label)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("Late;", "Late,"),
        CLEAN.replace(",", "\t").replace("Late\t", "Late,"),
        "sep=,\n" + CLEAN,
        f"```csv\n{CLEAN}```".replace("Café ", "Cafe\u0301\xa0").replace("yes", "Yes."),
        "Tickets,,,\nExported today\n\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("text,team", " Text , TEAM").replace("\n", ",,\n"),
    ],
    ids=["clean", "excel", "mac", "semicolons", "tabs", "hint", "pasted", "title", "untidy"],
)
def test_a_table_as_people_save_it(tmp_path, content):
    assert read(tmp_path / "t.csv", content) == EXPECTED
    assert [row[1] for row in read(tmp_path / "t.csv", text_column=None)] in (
        [{"id": key, name: text} for key, text, _ in EXPECTED] for name in ("text", "Text")
    )


def test_one_column_is_never_split(tmp_path):
    assert [row[1] for row in read(tmp_path / "t.csv", "text\nhi, you\nwell, me\n")] == ["hi, you", "well, me"]
    with pytest.raises(SetupError, match="line 2 may be the header"):
        read(tmp_path / "t.csv", text_column=None)
    assert read(tmp_path / "t.csv", ",text\n0,hi\n1,you\n", text_column=None)[0][1] == {"column 1": "0", "text": "hi"}


def test_other_encodings_are_named_not_guessed(tmp_path):
    with pytest.raises(SetupError, match=r"line 3 .*--encoding"):
        read(tmp_path / "t.csv", CLEAN.encode("cp1252"))
    assert read(tmp_path / "t.csv", encoding="cp1252") == EXPECTED
    with pytest.raises(SetupError, match="--encoding"):
        read(tmp_path / "t.csv", CLEAN.encode("utf-16"))
    assert read(tmp_path / "t.csv", encoding="utf-16") == EXPECTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3,Late, again,shipping,yes", "5 cells and the header 4"),
        ("3,,shipping,yes", "'text' is empty"),
        ("3,Hello,legal,yes", "'legal'"),
        ('3,"Say "hi" now",sales,no', "quotes"),
        ("id,text,team,urgent", "repeats the header"),
    ],
)
def test_a_bad_row_names_its_line_and_the_rest_goes_on(tmp_path, line, cause):
    *before, bad, after = read(tmp_path / "t.csv", f'{CLEAN}{line}\n4,"Two\nlines"\n')
    assert (before, after) == (EXPECTED, ("4", "Two\nlines", {}))
    assert "t.csv, line 4: " in bad
    assert cause in bad


@pytest.mark.parametrize(
    ("content", "reading", "cause"),
    [
        ("", {}, "no rows"),
        (CLEAN, {"text_column": "body"}, "no column 'body'"),
        (CLEAN, {"label_columns": {"team": "dept"}}, "no column 'dept'"),
        (CLEAN, {"text_column": "team"}, "also a gold column"),
        (CLEAN, {"questions": {}}, "--questions"),
        (CLEAN.replace("id,", "text,"), {}, "2 columns are called 'text'"),
        ("text,mood\na,1\nb,3\n", {}, "count from 1 to 3"),
    ],
)
def test_a_fault_of_the_whole_table_stops_the_run(tmp_path, content, reading, cause):
    with pytest.raises(SetupError, match=cause):
        read(tmp_path / "t.csv", content, **reading)


def test_a_workbook(tmp_path):
    rows = [
        ["Tickets"],
        [],
        ["id", "text", "team", "urgent"],
        [1.0, "Late, again", "shipping", True],
        [2, "Café bill", "billing", 0],
    ]
    rows += [[3, datetime.datetime(2026, 1, 2)], [4, "=B4"], [5, "#N/A"]]
    *good, dated, formula, error = read(workbook(tmp_path / "t.xlsx", Notes=[["Read me"]], Data=rows))
    assert (good, dated) == (EXPECTED, ("3", "2026-01-02", {}))
    assert "sheet Data, row 7: The column 'text' holds '=B4'" in formula
    assert "#N/A" in error
    with pytest.raises(SetupError, match="--sheet"):
        read(workbook(tmp_path / "t.xlsx", May=rows[:4], June=rows[:5]))
    assert read(tmp_path / "t.xlsx", sheet="June") == EXPECTED
    with pytest.raises(SetupError, match="cannot be read as a workbook"):
        read(tmp_path / "t.xlsx", CLEAN)


def test_json_lines_of_every_shape(tmp_path):
    labelled = {"id": 7, "state": "b", "questions": {"q": {"type": "noul", "label": False}}}
    runner = {
        "id": "r",
        "record": request("c"),
        "expected": {"team": {"labels": ["sales", "billing", "shipping"], "label": 0}},
    }
    mismatched = {**runner, "expected": {"team": {"labels": ["x"], "label": 0}}}
    lines = [
        json.dumps(request("a\u2028b"), ensure_ascii=False),
        "",
        *map(json.dumps, (labelled, runner, {"state": "d"}, mismatched, 3)),
        "{",
    ]
    rows = read(tmp_path / "t.jsonl.gz", gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    assert rows[:4] == [
        ("t:1", "a\u2028b", {}),
        ("7", "b", {"q": "false"}),
        ("r", "c", {"team": "sales"}),
        ("t:5", "d", {}),
    ]
    for row, cause in zip(
        rows[4:], ("line 6: expected.team.labels", "line 7: The line is not", "line 8: Invalid JSON"), strict=True
    ):
        assert cause in row


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.json", "{\n}", "An array of objects"),
        ("t.json", "[{},", "Invalid JSON"),
        ("t.jsonl.gz", gzip.compress(b"{}\n" * 9, mtime=0)[:-9], "cannot be read"),
        ("t.xls", "", "no known kind"),
    ],
)
def test_files_that_are_not_json_lines(tmp_path, name, content, cause):
    with pytest.raises(SetupError, match=cause):
        read(tmp_path / name, content)


def test_a_folder_leaves_out_hidden_files_and_the_output(tmp_path):
    for name in ("b.jsonl", "a/c.CSV", ".d.csv", "~$e.xlsx", "questions.json", "out/predictions.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [file.path.name for file in find_files([tmp_path], Reading(), tmp_path / "out")] == ["c.CSV", "b.jsonl"]


def test_the_questions_file(tmp_path):
    path = tmp_path / "q.json"
    for content in (QUESTIONS, request()):
        path.write_text(json.dumps(content), "utf-8-sig")
        assert read_questions(path) == QUESTIONS
    path.write_text('{"q": {"type": "box"}}')
    with pytest.raises(SetupError, match=r"q\.json: questions\.q\.type"):
        read_questions(path)


def soft(key, shares):
    return list(read_soft_label(key, parse_request(request()).questions[key], shares).values())


@pytest.mark.parametrize(
    ("key", "shares", "expected"),
    [
        ("team", {"Billing": 0.75, "sales": 0.25}, [0, 0.75, 0.25]),
        ("team", {"shipping": 0.33, "billing": 0.33, "sales": 0.33}, [1 / 3] * 3),
        ("urgent", 0.2, [0.2, 0.8]),
        ("urgent", {"no": 1}, [0, 1]),
        ("mood", [0.5, 0.5, 0], [0.5, 0.5, 0]),
        ("mood", {"angry": 0.9, "1": 0.1}, [0, 0.1, 0.9]),
    ],
)
def test_soft_labels(key, shares, expected):
    assert soft(key, shares) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("key", "shares", "cause"),
    [
        ("team", {"billing": 0.5}, "sums to 0.5"),
        ("team", {"billing": 75, "sales": 25}, "from 0 to 1"),
        ("team", {"billing": "1"}, "from 0 to 1"),
        ("team", {"legal": 1}, "'legal'"),
        ("team", [0, 1, 0], "must be an object"),
        ("urgent", 1.5, "from 0 to 1"),
        ("urgent", True, "or one number"),
        ("urgent", {"yes": 0.5, "true": 0.5}, "twice"),
        ("mood", [0.5, 0.5], "one for each level"),
    ],
)
def test_a_bad_soft_label_names_its_fault(key, shares, cause):
    with pytest.raises(RequestError, match=cause):
        soft(key, shares)


def test_a_soft_label_is_never_sent(tmp_path):
    line = {"state": "a", "questions": {"q": {"type": "noul", "soft_label": 1}}}
    (tmp_path / "a.jsonl").write_text(json.dumps(line))
    (row,) = all_rows(find_files([tmp_path], Reading()))
    assert (row.body["questions"], row.gold, row.soft) == ({"q": {"type": "noul"}}, {}, {"q": {"true": 1, "false": 0}})
