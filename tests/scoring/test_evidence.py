"""Evidence: where it stands in the user's text, that it follows the model, and what it may cost."""

import functools
import json
import operator

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from schema_head import RequestError, load_scorer
from schema_head.protocol import Limits, parse_request
from schema_head.render.excerpts import Cutter, excerpts
from schema_head.render.prose import prose
from schema_head.scoring.evidence import plan_search, strongest
from tests.serving.support import ROUTE, altered, assert_error
from tests.support import FIXTURES, NOUL, QUESTIONS, assert_same, request
from tests.training.tables import read_table, write_table

FILLER = [f"The river number {n} runs through the town." for n in range(60)]
KEY = "Zoë hid it 😀 under the mat."
STATES = [
    "Dr. Lee paid $3.50.  Then\r\nhe left! \ud83d Why?",
    " ".join(FILLER[:14]),
    {"order": 17, "notes": ["It is late. I waited.", {"by": "Ann"}]},
    [
        {"role": "user", "content": [{"type": "text", "text": "Hello. Help me."}]},
        {"role": "assistant", "content": "No."},
    ],
]


def assert_located(state, evidence):
    assert 1 <= len(evidence) <= 3
    assert [one["weight"] for one in evidence] == sorted((one["weight"] for one in evidence), reverse=True)
    for one in evidence:
        assert ("path" in one) != isinstance(state, str)
        assert functools.reduce(operator.getitem, one.get("path", []), state)[one["start"] : one["end"]] == one["text"]


@given(st.text(st.sampled_from(list("aB1 .!?\"'()\n\r\té。😀\ud83d\u2028\x1c*")), max_size=200) | st.text())
def test_excerpts_hold_all_of_a_text(text):
    found = excerpts(text)
    assert all(one.text and text[one.start : one.end] == one.text for one in found)
    assert "".join("".join(one.text for one in found).split()) == "".join(text.split())


def test_a_passage_is_about_a_sentence():
    texts = [one.text for one in excerpts("Prices\nDr. Lee paid $3.50 in Jan. 2020. Why? " + "word " * 100)]
    assert texts[0] == "Prices\nDr. Lee paid $3.50 in Jan. 2020."
    assert max(map(len, texts)) < 400


def test_a_part_keeps_its_speaker_and_numbers():
    state = [{"role": "user", "content": "One. Two.", "id": 4}, {"role": "assistant", "content": "Three."}]
    found = excerpts(state)
    assert Cutter(state, found).only([found[1]]) == [{"role": "user", "content": "Two.", "id": 4}]


def searched(state, question, model, gaze=None):
    """The evidence's texts with their weights, and the parts of the state that were read."""
    search = plan_search(passages := excerpts(state), parse_request(request("", {"q": question})).questions["q"], gaze)
    cutter, answer = Cutter(state, passages), model(state)
    readings = {kept: model(cutter.only(kept)) for kept in search.first}
    readings |= {kept: model(cutter.only(kept)) for kept in search.second(answer, readings)}
    found = [(one.text, weight) for one, weight in strongest(search.weights(answer, readings))]
    return found, [cutter.only(kept) for kept in readings]


@pytest.mark.parametrize(
    "state",
    [
        f"{FILLER[0]} {KEY} {FILLER[1]}",
        " ".join([*FILLER[:41], KEY, *FILLER[41:]]),
        {"claim": "It is near.", "context": [*FILLER[:7], KEY, *FILLER[7:]]},
        {"test_case": {"claim": "It is near.", "context": [*FILLER, KEY]}},
        {"note": KEY, "history": " ".join(FILLER)},
        [{"role": "user", "content": text} for text in [*FILLER, KEY]],
    ],
)
def test_the_search_finds_what_a_model_relies_on(state):
    def model(part):
        return np.array([0.9, 0.1] if KEY in prose(part) else [0.2, 0.8])

    found, parts = searched(state, {"type": "noul", "instructions": "Where?"}, model)
    assert found == [(KEY, pytest.approx(0.7))]
    assert sum(len(prose(part)) for part in parts) < 2.8 * len(prose(state))


@pytest.mark.parametrize(
    "state", [" ".join([*FILLER, KEY, *map(str.upper, FILLER)]), {"claim": "Near.", "context": [*FILLER * 2, KEY]}]
)
def test_attention_says_where_to_look_and_the_answers_what_counts(state):
    def model(part):
        return np.array([0.9, 0.1] if KEY in prose(part) else [0.2, 0.8])

    gaze = {FILLER[3]: 3, FILLER[9]: 2, KEY: 1}
    found, parts = searched(state, NOUL["q"], model, lambda text: gaze.get(text, 0))
    assert found == [(KEY, pytest.approx(0.7))]
    assert sum(len(prose(part)) for part in parts) < 0.8 * len(prose(state))


def test_a_gaze_is_the_top_layers_attention_to_a_passage(scorer):
    plan = scorer.plan(request("It is late. The box is of size 9. I waited.", NOUL, evidence=True))
    (gaze,), (prompt,) = scorer.run([plan]).about(plan.encoded).gazes, plan.encoded.prompts
    predictor, seen = scorer.models[0].predictor, []
    layer = (module := predictor.backbone.module).encoder.block[-1].layer[0].SelfAttention
    with layer.register_forward_pre_hook(lambda _, given: seen.append(given[0][0])), torch.no_grad():
        module(torch.tensor([prompt.ids]))
        q, k = (part(seen[0]).unflatten(1, (layer.n_heads, -1)).transpose(0, 1) for part in (layer.q, layer.k))
        bias = module.encoder.block[0].layer[0].SelfAttention.compute_bias(len(prompt.ids), len(prompt.ids))[0]
        weights = (q @ k.mT + bias).softmax(2)[:, prompt.state[0].stop :].mean((0, 1))
    start, length = (len(predictor.info.texts.ids(text, 99)) for text in ("It is late.", "The box is of size 9."))
    assert gaze("The box is of size 9.") == pytest.approx(
        float(weights[start + 1 : start + length - 1].mean()), rel=1e-4
    )


def test_a_guess_about_a_heading_is_no_evidence():
    def model(part):
        return np.array([0.7, 0.3] if KEY in part else [0.2, 0.8] if "river" in part else [0.8, 0.2])

    found, _ = searched(" ".join([*FILLER[:30], "Notes.", KEY, *FILLER[30:]]), NOUL["q"], model)
    assert [text for text, _ in found] == [KEY]


def test_an_unsure_answer_shows_what_pulls_toward_its_rival():
    state = " ".join([*FILLER[:30], KEY, *FILLER[30:]])

    def model(part):
        return np.array([0.45, 0.4, 0.15] if part == state else [0.1, 0.8, 0.1] if KEY in part else [0.5, 0.2, 0.3])

    found, _ = searched(state, QUESTIONS["team"], model)
    assert [text for text, _ in found] == [KEY]


@pytest.mark.parametrize("state", STATES)
def test_evidence_is_the_users_text_and_changes_no_answer(scorer, state):
    plain, explained = scorer.score(request(state)), scorer.score(request(state, evidence=True))
    assert explained["usage"]["input_tokens"] > plain["usage"]["input_tokens"]
    for answer in explained["answers"].values():
        assert_located(state, answer.pop("x_evidence"))
    assert explained["answers"] == plain["answers"]


@pytest.mark.parametrize(
    ("backbone", "model"),
    [
        (None, "checkpoint"),
        ("format-1/backbone", "format-1/labels-model"),
        ("format-1/backbone", "format-4/model"),
        ("format-3/language-model", "format-3/prompted-model"),
    ],
)
def test_every_kind_of_model_gives_it(backbone, model):
    scorer = load_scorer(backbone and FIXTURES / backbone, model=FIXTURES / model, device="cpu")[0]
    response = scorer.score(request(STATES[0], scorer.models[0].info.trial_questions, evidence=True))
    for answer in response["answers"].values():
        assert_located(STATES[0], answer["x_evidence"])


def test_what_was_left_out_of_a_long_state_is_no_evidence(scorer):
    assert scorer.plan(request(" ".join(FILLER), NOUL, evidence=True)).encoded.sources == ()  # All of it counts.
    body = request(" ".join(FILLER), NOUL, evidence=True, read_all=False)
    (read,) = scorer.plan(body).encoded.sources
    assert len(read) < len(FILLER) / 2
    evidence = scorer.score(body)["answers"]["q"]["x_evidence"]
    assert_located(body["state"], evidence)
    assert all(any(one["start"] in span for _, span in read) for one in evidence)


def test_a_state_without_text_has_none(scorer):
    assert scorer.score(request({"n": 1}, NOUL, evidence=True))["answers"]["q"]["x_evidence"] == []


def test_the_server_counts_it_as_work(make_client, scorer):
    body = request(STATES[1], NOUL, evidence=True)
    assert_same(make_client().post(ROUTE, json=body).json(), scorer.score(body))
    client = make_client(limits=Limits(work=scorer.plan(body).tokens + 10))
    assert client.post(ROUTE, json=body | {"options": {}}).status_code == 200
    assert (
        "With its evidence" in assert_error(client.post(ROUTE, json=body), 422, "too_long", "state")["error"]["message"]
    )


def test_the_answer_stands_if_the_search_fails(scorer):
    def run(batch):
        if batch[0].parts:
            raise RequestError("scoring_failed", "Out of memory.")
        return scorer.run(batch)

    response = altered(scorer, run).score(request(evidence=True))
    assert_same(response, scorer.score(request()))
    assert "no evidence" in response["metadata"]["x_warnings"][-1]


def test_the_scored_table_has_it(evaluate, out, tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))
    table = write_table(tmp_path / "t.csv", [["It is late. I waited."]], ["text"])
    assert evaluate(table, "--text-column", "text", "--questions", tmp_path / "q.json", "--evidence") == 0
    (row,) = read_table(out / "t.scored.csv")
    assert {frozenset(row[f"{key}_evidence"].split("\n")) for key in QUESTIONS} == {
        frozenset(["It is late.", "I waited."])
    }
