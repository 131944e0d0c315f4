"""Training on another model's answers."""

import json
import shutil

import pytest

from schema_head import load_scorer
from tests.support import answered
from tests.training.tables import WORDS, read_table, row, train, write_table

QUESTIONS = {"team": {"type": "choice", "instructions": "Which team?", "criteria": dict.fromkeys(WORDS)}}


def knowing(body):
    status, headers, content = answered(body)
    best = next((team for team, word in WORDS.items() if word in body["state"]), "sales")
    shares = {team: 0.8 if team == best else 0.1 for team in WORDS}
    return status, headers, content | {"answers": {"team": {"type": "choice", "choice": best, "probabilities": shares}}}


@pytest.fixture
def learn(place, tmp_path, theirs):
    theirs.script = knowing
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))

    def run(labelled=0, by=theirs.url, rows=140, numbers=None):
        table = [[row(n)[0], row(n)[1] if n < labelled else ""] for n in numbers or range(rows)]
        data = write_table(
            tmp_path / "t.csv", [one[: 1 + bool(labelled)] for one in table], ["text", "team"][: 1 + bool(labelled)]
        )
        return train(place, tmp_path / "m", "--questions", tmp_path / "q.json", "--teacher", by, data=data, columns=())

    return run


def asked(theirs):
    return [body["state"] for _, _, body in theirs.seen if body["state"] in {row(n)[0] for n in range(140)}]


def test_a_student_learns_the_probabilities_and_claims_no_accuracy(learn, capsys):
    model = learn()
    shares = load_scorer(model=model)[0].score({"state": row(1001)[0]})["answers"]["team"]["probabilities"]
    assert shares["shipping"] == pytest.approx(0.8, abs=0.15)
    card, said = (model / "README.md").read_text(), "".join(capsys.readouterr())
    assert "140 of the 140 rows are model-labelled" in card
    assert "Agreement with the teacher" in card
    assert "m agrees with its teacher on" in (model / "report.html").read_text()
    assert "accuracy" not in (card + (model / "report.html").read_text()).lower()
    assert "accuracy" not in said.replace(str(model), "").lower()
    assert read_table(model / "label-next.csv")[0]["team"] == ""
    assert not (model / "suspect-labels.csv").exists()


def test_own_labels_win_and_are_what_is_measured(learn, theirs):
    card = (learn(labelled=60) / "README.md").read_text()
    assert sorted(asked(theirs)) == sorted(row(n)[0] for n in range(60, 140))
    assert "80 of the 140 rows are model-labelled" in card
    assert "Held-out accuracy after the linear stage: 100.0% of 30" in card
    assert "Trained on 140 records" in card


def refusing(text, status=422):
    return lambda body: (status, {}, {"detail": "no"}) if body["state"] == text else knowing(body)


def test_a_refused_row_is_named_and_asked_again_in_the_next_run(learn, theirs, tmp_path, capsys):
    theirs.script = refusing(row(3)[0])
    card = (learn(rows=20) / "README.md").read_text()
    assert all(part in card for part in ("19 of the 20 rows are model-labelled", "no answer for 1", "Trained on 19"))
    assert "t.csv, line 5: " in capsys.readouterr().out.replace("\n", "")
    assert "t.csv, line 5: " in (tmp_path / "m.teacher" / "refused.txt").read_text()
    shutil.rmtree(tmp_path / "m")
    theirs.script = knowing
    theirs.seen.clear()
    assert "Trained on 20" in (learn(rows=20) / "README.md").read_text()
    assert asked(theirs) == [row(3)[0]]
    assert not (tmp_path / "m.teacher" / "refused.txt").exists()


def test_a_teacher_that_refuses_every_row_stops_the_run(learn, theirs):
    theirs.script = lambda _: (422, {}, {"detail": "no"})
    with pytest.raises(SystemExit, match="The teacher answered no row"):
        learn(rows=3)


def test_a_stopped_run_keeps_each_answer_with_its_row(learn, theirs, tmp_path):
    theirs.script = refusing(row(100)[0], 403)
    with pytest.raises(SystemExit, match="403"):
        learn()
    theirs.script = knowing
    theirs.seen.clear()
    card = (learn(numbers=[139, *range(99, 0, -1)]) / "README.md").read_text()
    assert [text for text in asked(theirs) if text not in {row(n)[0] for n in range(101, 139)}] == [row(139)[0]]
    assert "the linear stage: 100.0%" in card
    assert "parcel" not in "".join(path.read_text() for path in (tmp_path / "m.teacher").iterdir())


def test_rows_may_change_after_training_began(learn, theirs, tmp_path, monkeypatch):
    def kill(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("schema_head.training.run.model_card", kill)
        with pytest.raises(SystemExit, match="Interrupted"):
            learn(rows=20)
    assert (tmp_path / "m.training" / ".gitignore").read_text().endswith("\n*\n")
    theirs.seen.clear()
    learn(numbers=range(1, 21))
    assert asked(theirs) == [row(20)[0]]


def test_answers_of_two_teachers_are_never_mixed(learn, tiny_folder, tmp_path):
    shutil.rmtree(learn(rows=9))
    with pytest.raises(SystemExit, match="The teacher has changed"):
        learn(by=tiny_folder, rows=9)


@pytest.mark.parametrize(("key", "sent"), [("", None), ("theirs", "Bearer theirs")])
def test_a_teacher_gets_only_its_own_key(learn, theirs, monkeypatch, key, sent):
    monkeypatch.setenv("SCHEMA_HEAD_API_KEY", "ours")
    monkeypatch.setenv("SCHEMA_HEAD_TEACHER_KEY", key)
    learn(rows=9)
    assert {given for _, given, _ in theirs.seen} == {sent}


def test_a_server_is_named_in_its_url_and_stored_as_it_always_was(learn, theirs, tmp_path):
    learn(by=f"{theirs.url}#nimble", rows=9)
    assert {body["model"] for *_, body in theirs.seen} == {"nimble"}
    known = {"model": "theirs", "fingerprint": None, "temperatures": {}, "remote": True, "server": theirs.url[7:]}
    assert json.loads((tmp_path / "m.teacher" / "1.json").read_text())["teacher"] == known


def test_a_local_model_teaches(learn, tiny_folder):
    assert "model-labelled, by tiny" in (learn(by=tiny_folder, rows=20) / "README.md").read_text()


def test_a_teacher_with_nothing_to_do_is_refused(learn):
    with pytest.raises(SystemExit, match="Every row has its labels"):
        learn(labelled=140)


def test_without_labels_the_message_names_the_teacher(place, tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))
    table = write_table(tmp_path / "t.csv", [["a"], ["b"]], ["text"])
    with pytest.raises(SystemExit, match="--teacher"):
        train(place, tmp_path / "m", "--questions", tmp_path / "q.json", data=table, columns=())
