"""Adding a grader takes one class, and one line in the table."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import pytest

import eval_head
import schema_head
from schema_head.grading.base import BaseGrader, Result, chances, given, noul
from schema_head.grading.table import GRADERS
from tests.evaluation.scripted import parsed
from tests.support import answered
from tests.training.tables import read_table, write_table


@dataclass(frozen=True)
class Politeness(Result):
    probability: float


class PolitenessGrader(BaseGrader[Politeness]):
    needed, optional = ("reply",), ("complaint",)
    question: ClassVar = {"polite": {"type": "noul", "instructions": "Is the reply polite?"}}

    def grade(self, row):
        (rude,) = yield from chances([noul("rude", given(row, "complaint", "reply"), "Is the reply rude?")])
        return Politeness(1 - rude)

    def answer(self, result):
        return {"noul": result.probability}


@pytest.fixture(autouse=True)
def _added(monkeypatch, theirs):
    monkeypatch.setitem(GRADERS, "politeness", PolitenessGrader)
    theirs.script = lambda body: answered(body, 0.75 if "Go away" in str(body["state"]) else 0.125)


def test_the_command_grades_with_it_and_writes_its_table_and_report(theirs, tmp_path, out):
    rows = [["Thank you.", "yes"], ["Go away.", "no"], ["Go away, please.", "yes"]]
    table = write_table(tmp_path / "t.csv", rows, ["said", "polite"])
    flags = table, "--grader", "politeness", "--column", "reply=said", "--url", theirs.url, "--output", out
    assert eval_head.main(list(map(str, flags))) == 0
    scored = [(row["polite_answer"], float(row["polite_probability"])) for row in read_table(out / "t.scored.csv")]
    assert scored == [("true", 0.875), ("false", 0.75), ("false", 0.75)]
    assert json.loads((out / "report.json").read_text())["model"]["grader"]["name"] == "politeness"
    said = parsed(out / "report.html")[1]
    assert "is right on 2 of 3 rows" in said
    assert "Go away, please." in said


@pytest.mark.parametrize("gives", [False, True])
def test_the_grader_itself_says_whether_it_takes_evidence(theirs, tmp_path, out, monkeypatch, capsys, gives):
    monkeypatch.setattr(PolitenessGrader, "gives_evidence", gives)
    table = write_table(tmp_path / "t.csv", [["Thank you."]], ["reply"])
    with suppress(SystemExit):
        eval_head.main([str(table), "--grader", "politeness", "--evidence", "--url", theirs.url, "--output", str(out)])
    assert ("--evidence does not go with --grader politeness" in capsys.readouterr().err) != gives
    assert (out / "t.scored.csv").exists() == gives


def test_python_has_a_method_for_it(theirs):
    grader = schema_head.Grader(schema_head.load(theirs.url))
    assert grader.politeness(reply="Go away.", complaint=404).probability == 0.25
    assert theirs.seen[-1][2]["state"] == {"complaint": "404", "reply": "Go away."}
    for fields in ({}, {"reply": "Hi.", "tone": "dry"}):
        with pytest.raises(TypeError, match=r"politeness needs the keywords \['reply'\]"):
            grader.politeness(**fields)
    with pytest.raises(AttributeError, match="rudeness"):
        grader.rudeness(reply="Hi.")
