"""A text that a model cannot read goes to one that can, or gets no answer."""

import json
from dataclasses import replace

import pytest

import eval_head
from schema_head import RequestError, load_scorer
from schema_head.model import releases
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import CHECKPOINT, NOUL, assert_same, request

JAPANESE, POLISH = "荷物がまだ届きません。", "Moja paczka jeszcze nie dotarła i nikt nie odpowiada."


@pytest.fixture(scope="module")
def both(tiny_folder):
    """The checkpoint's vocabulary is of bytes, and so lacks nothing."""
    return load_scorer(model=[tiny_folder, CHECKPOINT], device="cpu")[0]


def refusal(scorer, body):
    with pytest.raises(RequestError) as caught:
        scorer.score(body)
    assert (caught.value.status, caught.value.code) == (422, "unreadable_text")
    return caught.value


@pytest.mark.parametrize("state", [JAPANESE, JAPANESE * 3000], ids=["short", "too long as code points"])
def test_the_refusal_names_the_flag_and_no_path(scorer, tiny_folder, state):
    error = refusal(scorer, request(state))
    assert error.field == "state"
    assert "--model multi" in error.message
    assert str(tiny_folder) not in error.message


@pytest.mark.parametrize(
    "question",
    [
        {"type": "noul", "instructions": "Это очень срочно?"},
        {"type": "noul", "instructions": "Is this claim fully backed by the context? Claim: Магазин закрыт."},
        {"type": "choice", "instructions": "Which team?", "criteria": {"a": "Вопросы оплаты", "b": "Вопросы доставки"}},
    ],
)
def test_a_question_must_be_readable_too(scorer, question):
    assert refusal(scorer, request(questions={"q": question})).field == "questions.q"


@pytest.mark.parametrize("named", [{}, {"model": "jev-latest"}])
def test_another_model_answers_and_is_named(both, published, named):
    response = both.score(request(JAPANESE, evidence=True) | named)
    assert {response["model"], *(one["x_model"] for one in response["answers"].values())} == {"checkpoint"}
    assert_same(response, published.score(request(JAPANESE)))
    assert response["metadata"]["x_routed_from"] == "tiny"
    readable = both.score(request("Ask Иван about the parcel.") | named)
    assert readable["model"] == "tiny"
    assert not any("x_model" in one for one in readable["answers"].values())


def test_a_model_that_is_named_is_not_replaced(both):
    refusal(both, request(JAPANESE) | {"model": "tiny"})


def test_the_second_model_answers_what_the_first_cannot_read(tiny_folder, published):
    scorer = load(Settings(model=[tiny_folder], device="cpu", escalate_to=str(CHECKPOINT), escalate_below=1))
    assert_same(scorer.score(request(JAPANESE)), published.score(request(JAPANESE)))


def test_a_second_model_that_cannot_read_leaves_the_first_answer(tiny_folder, published):
    scorer = load(Settings(model=[CHECKPOINT], device="cpu", escalate_to=str(tiny_folder), escalate_below=1))
    response = scorer.score(request(JAPANESE))
    assert_same(response, published.score(request(JAPANESE)))
    assert "tiny cannot read" in response["metadata"]["x_warnings"][-1]


def test_only_a_bundled_model_is_held_to_its_languages(scorer, monkeypatch):
    assert scorer.score(request(POLISH))["answers"]
    ours = replace(releases.RELEASES["base@3"], fingerprint=scorer.models[0].info.fingerprint)
    monkeypatch.setitem(releases.RELEASES, "base@3", ours)
    assert "ISO 639: pl" in refusal(scorer, request(POLISH)).message


def test_the_server_refuses_with_422(client):
    response = client.post("/v1/systemone", json=request(JAPANESE))
    assert (response.status_code, response.json()["error"]["code"]) == (422, "unreadable_text")


@pytest.mark.parametrize(("flags", "status"), [((), 1), (("--escalate-to", CHECKPOINT, "--escalate-below", 0), 0)])
def test_in_a_file_that_row_alone_is_refused_or_passed_on(evaluate, out, tmp_path, flags, status):
    (tmp_path / "t.csv").write_text(f"text\nIt is late.\n{JAPANESE}\n", encoding="utf-8")
    (tmp_path / "q.json").write_text(json.dumps(NOUL))
    assert evaluate(tmp_path / "t.csv", "--questions", tmp_path / "q.json", *flags) == status
    _, english, japanese = (out / "t.scored.csv").read_text(encoding="utf-8-sig").splitlines()
    assert ("cannot read" in english, "cannot read" in japanese) == (False, bool(status))


def test_a_run_on_a_server_goes_on_and_calibrates_the_first_model_alone(both, theirs, tmp_path, monkeypatch):
    theirs.script = lambda body: (200, {}, both.score(body))
    monkeypatch.setattr("tests.conftest.answered", theirs.script)  # The trial too.
    rows = [
        {"state": JAPANESE if n < 5 else f"Note {n}.", "questions": {"q": {"type": "noul", "label": n % 2 == 0}}}
        for n in range(40)
    ]
    (data := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = "--url", theirs.url, "--output", tmp_path / "out", "--calibrate", tmp_path / "t.json"
    assert eval_head.main(list(map(str, (data, *flags)))) == 0
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (report["overall"]["clean"]["n"], report["calibration"]["types"]["noul"]["before"]["n"]) == (40, 35)
