"""Long states through whole models."""

import json
from concurrent.futures import Future

import numpy as np
import pytest

import eval_head
import schema_head
from benchmarks.plain import score_plain
from schema_head.evaluation.predictions import read_predictions
from schema_head.model.combining import combine
from schema_head.model.passes import Reading, gathered
from schema_head.protocol import Limits
from schema_head.serving.batcher import Batcher
from schema_head.serving.runner import ModelRunner
from tests.render.test_long_states import FILLER, NEEDLES, buried
from tests.render.test_paired import encode, text
from tests.serving.support import ROUTE, assert_error
from tests.support import NOUL, QUESTIONS, SMALL_TEMPLATE, assert_same, request

ROOMS = ["attic", "shed"]
DIARY = [f"On day {n} the crew checked pump {n % 7}, logged the readings and went home." for n in range(230)]


@pytest.mark.parametrize("read_all", [False, True])
def test_batch_mates_and_other_questions_change_nothing(tiny_folder, read_all):
    scorer, _ = schema_head.load_scorer(model=tiny_folder, device="cpu")
    bodies = [request(state, permutations=2, read_all=read_all) for state in (buried(), "Late.", buried()[:760])]
    for body, response in zip(bodies, scorer.score_many(bodies), strict=True):
        assert_same(response, score_plain(scorer, body))
        for key, question in QUESTIONS.items():
            assert_same(
                scorer.score(body | {"questions": {key: question}}), {"answers": {key: response["answers"][key]}}
            )


def test_lists_and_files_are_read_whole_by_default(tiny_folder, tmp_path, monkeypatch):
    model = schema_head.load(tiny_folder, device="cpu")
    some, every = (
        model.predict([buried()], {"q": QUESTIONS["urgent"]}, **given)[0] for given in ({"read_all": False}, {})
    )
    assert (len(some.warnings), every.warnings) == (1, ())

    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)
    (tmp_path / "d.jsonl").write_text(json.dumps(request(buried(), {"q": QUESTIONS["urgent"]})))
    flags = [*map(str, [tmp_path / "d.jsonl", "--model", tiny_folder, "--output", tmp_path / "o", "--device", "cpu"])]
    assert (eval_head.main(flags), eval_head.main([*flags, "--no-read-all"])) == (0, 2)  # The second is another run.
    (line,) = read_predictions(tmp_path / "o" / "predictions.jsonl")
    assert line["response"]["answers"]["q"]["noul"] == pytest.approx(every.answers["q"].noul, abs=1e-4)


@pytest.mark.parametrize("usual", [[0.0, 5.0], [5.0, 0.0]])
@pytest.mark.parametrize("place", [0, 7])
def test_the_one_reading_that_differs_decides(usual, place):
    logits = np.array([[usual]] * 10)
    logits[place] = np.array(usual[::-1]) / 2
    assert combine(logits) == pytest.approx(logits[place], abs=0.01)


@pytest.mark.parametrize("usual", [[0.0, 4.0], [4.0, 0.0]])
@pytest.mark.parametrize("sentences", [20, 27, 38])
@pytest.mark.parametrize("places", [[0], [5], [9], [12], [17], [19], [1, 8, 12], [1, 8, 12, 19]])
def test_a_deciding_sentence_wins_however_few_windows_there_are(usual, sentences, places):
    """The logits are scripted: a reading departs from the usual answer if it holds such a sentence."""
    context = [NEEDLES["w"] if n in places else one for n, one in enumerate(FILLER[:sentences])]
    body = request({"context": " ".join(context), "answer": "kk"}, NOUL)
    encoded = encode(body, SMALL_TEMPLATE, max_paired_tokens=400)
    assert 2 <= sum(not prompt.sample for prompt in encoded.prompts) <= 6
    found = {prompt: "www" in text(prompt, prompt.state[0]) for prompt in encoded.prompts}
    readings = {one: Reading([np.array(usual[::-1] if has else usual)]) for one, has in found.items()}
    (logits,) = gathered([encoded], readings, 0, 0).by_request[encoded]
    assert logits[0] == pytest.approx(usual[::-1], abs=0.01)


def test_a_sample_never_gives_the_answer():
    logits = np.array([[[0.0, 2.0]]] * 4 + [[[9.0, 0.0]]])
    assert combine(logits, samples=3) == pytest.approx(logits[0])


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        ({"limits": Limits(work=1000)}, {}, "limit is 1000"),
        ({"request_timeout": 20}, {}, "this server allows 20"),
        ({"limits": Limits(work=4000)}, {"evidence": True}, "With its evidence"),
    ],
)
def test_what_is_too_much_to_read_whole_is_refused(tiny_folder, make_client, monkeypatch, policy, options, cause):
    monkeypatch.setattr(ModelRunner, "seconds", lambda _, plan: plan.tokens / 50)
    client = make_client(schema_head.load_scorer(model=tiny_folder, device="cpu")[0], **policy)
    refused = client.post(ROUTE, json=request(buried(), NOUL, **options))
    message = assert_error(refused, 422, "too_long", "state")["error"]["message"]
    assert (cause in message, "options.read_all to false" in message) == (True, True)
    assert client.post(ROUTE, json=request(buried(), NOUL, **options, read_all=False)).status_code == 200
    if not options:
        body = {"input": buried(), "questions": [{"type": "predicate", "instructions": "k"}]}
        assert "send that request to POST /v1/systemone" in client.post("/v1/decisions", json=body).text


def test_a_late_answer_names_the_quick_way_only_where_it_helps(tiny_folder, make_client, monkeypatch):
    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: 0)
    monkeypatch.setattr(Batcher, "submit", lambda *_, **__: Future())
    client = make_client(schema_head.load_scorer(model=tiny_folder, device="cpu")[0], request_timeout=1)
    for state, named in ((" ".join(FILLER[:30]), True), ("Late.", False)):
        late = assert_error(client.post(ROUTE, json=request(state, NOUL)), 504, "engine_timeout")
        assert ("options.read_all" in late["error"]["message"]) == named


@pytest.mark.parametrize("place", [0, 115, 230])
@pytest.mark.full
def test_the_quick_way_finds_one_sentence_in_four_thousand_tokens(server, place):
    rooms = {"type": "choice", "instructions": "Where is the spare valve?", "criteria": dict.fromkeys(ROOMS)}
    model = schema_head.load(server["serving"])
    states = [" ".join([*DIARY[:place], f"We put the spare valve in the {room}.", *DIARY[place:]]) for room in ROOMS]
    result = model.predict(states, {"q": rooms}, read_all=False)
    assert [row.answers["q"].choice for row in result] == ROOMS
    assert "left out" in result[0].warnings[0]
