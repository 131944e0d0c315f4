"""Training on another model's answers."""

import json

import pytest

from schema_head import load_scorer
from schema_head.training import teacher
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

    def run(labelled=0, by=theirs.url, rows=140):
        table = [[row(n)[0], row(n)[1] if n < labelled else ""] for n in range(rows)]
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


def test_a_stopped_run_does_not_ask_again(learn, theirs):
    theirs.script = lambda body: (422, {}, {"detail": "no"}) if body["state"] == row(130)[0] else knowing(body)
    with pytest.raises(SystemExit, match=r"line 132: the teacher gave no answer"):
        learn()
    theirs.script = knowing
    theirs.seen.clear()
    learn()
    assert len(asked(theirs)) == 140 - 2 * teacher.SHARD_ROWS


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
