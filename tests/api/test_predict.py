"""`load`, `predict` and `to_pandas`, on models in this process."""

import datetime
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import eval_head
import schema_head
from schema_head.api import model as api
from tests.support import FIXTURES, QUESTIONS, assert_same, request

TEXTS = ["The box is late.", "I want my money.", "yes " * 40, "no"]
RATING = {"q": {"type": "score", "criteria": ["low", "high"]}}


@pytest.fixture(scope="module")
def model(tiny_folder):
    return schema_head.load(tiny_folder, device="cpu")


def wire(row):
    return {"answers": {key: answer.model_dump() for key, answer in row.answers.items()}}


@pytest.mark.parametrize("container", [list, tuple, iter, np.array, pd.Series])
def test_each_row_gets_the_answers_of_its_request(model, scorer, container, monkeypatch):
    monkeypatch.setattr(api, "CHUNK_ROWS", 3)
    result = model.predict(container(TEXTS), QUESTIONS, permutations=2)
    for text, row in zip(TEXTS, result, strict=True):
        assert_same(wire(row), scorer.score(request(text, permutations=2)))
    kinds = [type(answer) for answer in result[0].answers.values()]
    assert kinds == [schema_head.ChoiceAnswer, schema_head.NoulAnswer, schema_head.ScoreAnswer]


@pytest.mark.parametrize(
    ("bad", "code", "cause"),
    [
        (np.nan, "invalid_request", "missing"),
        (None, "invalid_request", "missing"),
        (pd.NA, "invalid_request", "missing"),
        (" ", "invalid_request", "empty"),
        (b"bytes", "invalid_request", "bytes"),
        ({"price": np.float32("inf")}, "invalid_request", "state.price is not a finite number"),
        ("x " * 9000, "too_long", "the limit is 8192"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_row_is_named_and_the_others_are_scored(model, bad, code, cause, caplog):
    result = model.predict(pd.Series([TEXTS[0], bad, TEXTS[1]], index=["a", "b", "c"], dtype=object), QUESTIONS)
    assert (result[1].answers, result[1].error.code) == ({}, code)
    assert result[1].error.message.startswith("Row b: ")
    assert cause in result[1].error.message
    for row, alone in zip(result[::2], model.predict(TEXTS[:2], QUESTIONS), strict=True):
        assert_same(wire(row), wire(alone))
    assert "1 of 3 rows were not scored" in caplog.text


def test_numpy_and_pandas_values_read_as_plain_ones(model, scorer):
    day = datetime.datetime(2026, 3, 1)
    frame = pd.DataFrame({"size": np.int8([3]), "price": np.float32([0.1]), "paid": [np.True_], "day": [day]})
    questions = {"q": {"type": "score", "criteria": np.array(["low", "high"])}}
    plain = request({"size": 3, "price": 0.1, "paid": True, "day": "2026-03-01"}, RATING)
    for rows in (frame, [{name: frame[name].to_numpy()[0] for name in frame}]):
        (row,) = model.predict(rows, questions, permutations=np.int64(1))
        assert_same(wire(row), scorer.score(plain))
    assert_same(wire(model.predict([np.int64(7)], QUESTIONS)[0]), scorer.score(request("7")))


def test_the_frame_joins_under_the_callers_index_with_eval_heads_columns(model, tiny_folder, tmp_path, monkeypatch):
    frame = pd.DataFrame({"text": [*TEXTS[:2], None], "id": [1, 2, 3]}, index=[30, 10, 20])
    joined = frame.join(model.predict(frame.text, QUESTIONS).to_pandas())

    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)
    monkeypatch.chdir(tmp_path)
    frame.to_csv("rows.csv", index=False)
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))
    flags = [
        "rows.csv",
        "--questions",
        "q.json",
        "--text-column",
        "text",
        "--output",
        "out",
        "--device",
        "cpu",
        "--model",
    ]
    eval_head.main([*flags, str(tiny_folder)])
    scored = pd.read_csv("out/rows.scored.csv", dtype={"mood_answer": str})
    assert list(joined) == list(scored)
    for name in ("team_answer", "urgent_answer", "mood_answer"):
        assert list(joined[name][:2]) == list(scored[name][:2])
    for name in ("team_probability", "urgent_probability", "mood_score"):
        assert list(joined[name][:2]) == pytest.approx(list(scored[name][:2]), abs=1e-4)
    assert joined.loc[20, "error"].startswith("Row 20: ")
    assert joined.loc[20, "team_answer":"mood_score"].isna().all()


def test_no_rows_give_an_empty_frame(model):
    assert model.predict([], QUESTIONS).to_pandas().shape == (0, 9)


@pytest.mark.parametrize("index", [[1, 0, 1, 0], [None, "a", None, "a"], pd.MultiIndex.from_tuples([(0, 1)] * 4)])
def test_answers_go_beside_a_frame_whose_index_repeats(model, index, caplog):
    frame = pd.DataFrame({"text": TEXTS}, index=index)
    both = pd.concat([frame, model.predict(frame.text, QUESTIONS).to_pandas()], axis=1)
    assert list(both.text) == TEXTS
    assert list(both.mood_score) == list(model.predict(TEXTS, QUESTIONS).to_pandas().mood_score)
    assert "pd.concat" in caplog.text


def test_a_rows_warning_is_kept_and_logged(model, caplog):
    result = model.predict(["It says this on the label of the parcel, in red:\n小心轻放请勿倒置", "yes"], QUESTIONS)
    assert [len(row.warnings) for row in result] == [1, 0]
    assert "cannot read" in result.to_pandas().warnings[0]
    assert "1 of 2 rows have a warning" in caplog.text


@pytest.mark.parametrize(
    ("states", "questions", "error", "cause"),
    [
        ("One text.", QUESTIONS, TypeError, r"Give one state as \[state\]"),
        (TEXTS, None, schema_head.RequestError, "comes with no questions"),
        (TEXTS, {"q": {"type": "rank"}}, schema_head.RequestError, "questions.q.type"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), QUESTIONS, ValueError, "Several columns are called 'a'"),
    ],
)
def test_a_fault_of_the_whole_call_raises(model, states, questions, error, cause):
    with pytest.raises(error, match=cause):
        model.predict(states, questions)


def test_a_fixed_label_model_needs_no_questions(monkeypatch):
    monkeypatch.chdir(FIXTURES / "format-1")
    fixed = schema_head.load("labels-model", device="cpu")
    assert list(fixed.predict(["aaa"])[0].answers) == ["which", "is"]
    with pytest.raises(schema_head.RequestError, match="answers only the questions"):
        fixed.predict(["aaa"], {"mood": QUESTIONS["mood"]})


def test_a_continued_model_asks_its_own_questions(tiny_folder, tmp_path):
    (shutil.copytree(tiny_folder, tmp_path / "m") / "questions.json").write_text(json.dumps(RATING))
    assert list(schema_head.load(tmp_path / "m", device="cpu").predict(["a"])[0].answers) == ["q"]


@pytest.mark.parametrize(("quiet", "progress", "shown"), [(0, True, True), (0, False, False), (1e6, True, False)])
def test_long_work_shows_progress(model, monkeypatch, capsys, quiet, progress, shown):
    monkeypatch.setattr(api, "QUIET_SECONDS", quiet)
    model.predict(TEXTS, QUESTIONS, progress=progress)
    assert ("4/4" in capsys.readouterr().err) == shown


def test_pandas_is_optional(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    result = model.predict([TEXTS[0], float("nan")], QUESTIONS)
    assert [row.error is None for row in result] == [True, False]
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        result.to_pandas()


@pytest.mark.parametrize(
    ("name", "settings"), [("huge", {}), ("base", {"api_key": "k"}), ("http://127.0.0.1:1", {"device": "cpu"})]
)
def test_what_cannot_be_loaded_raises_value_error(name, settings):
    with pytest.raises(ValueError, match=r"neither a folder|apply"):
        schema_head.load(name, **settings)
