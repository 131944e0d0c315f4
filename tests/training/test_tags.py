"""A column with several tags in a cell."""

import json

import pytest

from schema_head.data.tables import Reading
from schema_head.protocol import SetupError
from schema_head.training.data import read_data
from tests.support import FIXTURES
from tests.training.tables import read_table, row, train, write_table

HEADER = ("text", "tags")


def tagged(number):
    text, team, urgent = row(number)
    return [text, "; ".join([team] * (team != "sales") + ["urgent"] * (urgent == "yes")) or "none"]


@pytest.fixture(scope="module")
def model(place):
    table = write_table(place / "tags.csv", [*map(tagged, range(180)), [row(181)[0], ""]], HEADER)
    return train(place, place / "tagger", "--tag-separator", ";", data=table, columns=["tags"])


def test_each_tag_is_a_noul(model):
    questions = json.loads((model / "questions.json").read_text())
    assert {key: one["type"] for key, one in questions.items()} == dict.fromkeys(
        ["billing", "shipping", "urgent"], "noul"
    )
    assert "micro F1 100.0%" in (model / "README.md").read_text()
    assert [one["tags_guess"] for one in read_table(model / "label-next.csv")] == ["urgent"]


def test_the_scored_table_has_the_set_and_the_report_its_f1(model, evaluate, out, tmp_path):
    rows = [tagged(n) for n in (1001, 1002, 1005, 1006)]
    rows[1][1] = "billing;URGENT"  # One tag that the model does not give.
    assert evaluate(write_table(tmp_path / "t.csv", rows, HEADER), "--text-column", "text", models=[model]) == 0
    answers = [one["tags_answer"] for one in read_table(out / "t.scored.csv")]
    assert answers == ["shipping;urgent", "billing", "billing;urgent", ""]
    tags = json.loads((out / "report.json").read_text())["tags"]
    assert (tags["micro_f1"], tags["macro_f1"]) == pytest.approx((10 / 11, (1 + 1 + 4 / 5) / 3))


def test_an_unknown_tag_makes_its_row_bad(model, evaluate, tmp_path, capsys):
    table = write_table(tmp_path / "t.csv", [tagged(1), ["parcel", "shipping;legal"]], HEADER)
    assert evaluate(table, "--text-column", "text", models=[model]) == 1
    assert "The tag 'legal' is none of" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("labels", "hinted"),
    [(["a;b", "a", "b"], True), (["a|b", "b|c", "c|a"], True), (["Billing, refunds", "Sales"], False)],
)
def test_a_column_that_looks_like_tags_gets_a_message(tmp_path, labels, hinted):
    table, said = write_table(tmp_path / "t.csv", [[f"t {one}", one] for one in labels], HEADER), []
    read_data([table], Reading({}, "text"), ["tags"], tmp_path / "m", said.append)
    assert any("--tag-separator" in line for line in said) == hinted


@pytest.mark.parametrize("separator", [None, ","])
def test_a_list_is_a_rows_tags(tmp_path, separator):
    table = FIXTURES / "files" / "tag-lists.jsonl"
    data = read_data([table], Reading({}, "text"), ["tags"], tmp_path / "m", print, separator)
    found = [{key for key, gold in record.gold.items() if gold.name == "true"} for record in data.records]
    assert found == [set(json.loads(line)["tags"]) for line in table.read_text().splitlines()]


def test_nested_values_make_no_tags(tmp_path):
    (table := tmp_path / "t.jsonl").write_text(json.dumps({"text": "a", "tags": [{"name": "late", "by": "b"}]}))
    with pytest.raises(SetupError, match="nested values"):
        read_data([table], Reading({}, "text"), ["tags"], tmp_path / "m", print, ",")
