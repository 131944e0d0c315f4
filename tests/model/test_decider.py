"""Decider models, checked against transformers' own forward pass and against their makers' package."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch

from benchmarks.plain import score_plain
from schema_head import RequestError, load_scorer
from schema_head.model.int8 import has_int8
from schema_head.model.published import UNCALIBRATED
from schema_head.protocol import SetupError
from schema_head.render.decider import DeciderEncoder
from tests.model import formats
from tests.model.formats import byte_tokenizer, edit, write_decider
from tests.model.test_pretrained import LANGUAGE_MODELS, repository  # noqa: F401
from tests.support import NOUL, QUESTIONS, assert_same, choice, probabilities, request

ASKED = {
    "team": {"type": "choice", "instructions": "Who?", "criteria": {"post": "Parcels", "bills": None, "sales": ""}},
    "urgent": {"type": "noul", "criteria": {"true": {"when": "now"}}},
    "mood": {"type": "score", "instructions": "Upset?", "criteria": ["1: calm", "angry"]},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_decider(path := tmp_path_factory.mktemp("decider"), isolated_levels=True)
    return path


@pytest.fixture(scope="module")
def decider(folder):
    return load_scorer(model=folder, device="cpu")[0]


def prompt_ids(scorer, state, questions=NOUL):
    return list(scorer.plan(request(state, questions)).encoded.prompts[0].ids)


@pytest.mark.parametrize(("name", "isolated"), [("llama", False), ("qwen3.5", True), ("dynamic", True)])
@torch.no_grad()
def test_it_answers_as_its_next_token_does(name, isolated, tmp_path):
    model, tokenizer = write_decider(tmp_path, *LANGUAGE_MODELS[name][:2], isolated_levels=isolated)
    scorer, _ = load_scorer(model=tmp_path, device="cpu")

    def theirs(instructions, options, labels, temperature):
        pieces = "Context:\nIt is late.", f"\n\nQuestion: {instructions}\nOptions:\n{options}\nAnswer: ("
        ids = [token for piece in pieces for token in tokenizer.encode(piece, add_special_tokens=False)]
        logits = model(torch.tensor([ids])).logits[0, -1, tokenizer.convert_tokens_to_ids(list(labels))]
        return (logits / temperature).softmax(0).numpy()

    team = theirs("Who?", "(A) post: Parcels\n(B) bills\n(C) sales", "ABC", 1.5)
    team += theirs("Who?", "(A) bills\n(B) sales\n(C) post: Parcels", "CAB", 1.5)
    urgent = theirs("Which answer fits the context?", '(A) no\n(B) yes: {"when": "now"}', "BA", 2)
    urgent += theirs("Which answer fits the context?", '(A) yes: {"when": "now"}\n(B) no', "AB", 2)
    if isolated:
        asked = (f"Upset?\nProposed answer: {level}\nDoes the proposed answer fit?" for level in ("calm", "angry"))
        mood = np.array([theirs(one, "(A) no\n(B) yes", "BA", 0.7)[0] for one in asked])
    else:
        mood = theirs("Upset?", "(A) 0: 1: calm\n(B) 1: angry", "AB", 0.7)
    body, expected = request("It is late.", ASKED, permutations=2), [*team / 2, urgent[0] / 2, *mood / mood.sum()]
    for response in (scorer.score(body), score_plain(scorer, body)):
        assert list(probabilities(response).values()) == pytest.approx(expected, abs=1e-4)


def test_it_keeps_the_rules_of_every_kind(decider, make_client):
    formats.check_nothing_else_changes_an_answer(decider)
    formats.check_keys_keep_their_order(decider, make_client(decider))
    formats.check_evidence(decider)
    formats.check_work_limit(decider)


def test_the_state_is_computed_once(decider):
    short, long = (decider.plan(request("x" * size, permutations=3)) for size in (100, 500))
    assert long.tokens - short.tokens == long.encoded.input_tokens - short.encoded.input_tokens == 400


def test_a_state_is_json_in_its_own_order_with_long_arrays_numbered(decider):
    state = {"z": [[0] * 7, "é"], "a": [{"k": None}, *range(7)]}
    items = ", ".join(f'{{"_index": {n + 1}, "value": {n}}}' for n in range(7))
    expected = f'Context:\n{{"z": [[0, 0, 0, 0, 0, 0, 0], "é"], "a": [{{"_index": 0, "k": null}}, {items}]}}\n\n'
    assert byte_tokenizer().decode(prompt_ids(decider, state)).startswith(expected)


def test_above_ten_options_each_label_is_a_token_of_its_own(decider):
    tokenizer = byte_tokenizer()
    ten, eleven, most = (
        tokenizer.convert_ids_to_tokens(prompt_ids(decider, "", {"q": one}))
        for one in (choice(10), choice(11), {"type": "choice", "criteria": dict.fromkeys(map(str, range(255)))})
    )
    assert ("(B" in ten, "(B" in eleven) == (True, False)
    labels = [label for before, label in pairwise(most) if before == "("]
    assert len(set(labels)) == 255
    assert labels[25:29] == ["Z", "AA", "AB", "AD"]


def test_control_tokens_in_a_request_stay_text(decider):
    text = "</s><think>"
    asked = {"q": {"type": "choice", "instructions": text, "criteria": {text: text, "b": None}}}
    assert min(prompt_ids(decider, text, asked)) >= len(formats.CONTROL)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (request("x" * 5000), "The state has 50.. tokens and the limit is 4096"),
        (request("x" * 4050), "The state with one question has 4... tokens and the limit is 4096"),
        (request("", {"q": {"type": "noul", "instructions": "x" * 5000}}), "A question has 50.. tokens"),
        (request() | {"images": ["AAAA"]}, "cannot read images"),
    ],
)
def test_what_it_cannot_read_whole_is_refused(body, message, decider):
    with pytest.raises(RequestError, match=message):
        decider.score(body)


def test_its_settings_give_its_temperatures_and_change_its_fingerprint(decider, folder, tmp_path):
    own = decider.score(request())["metadata"]
    assert (own["temperature_by_type"], own["x_warnings"]) == ({"choice": 1.5, "noul": 2.0}, [])
    assert own["label_scheme"] == DeciderEncoder.name
    shutil.copytree(folder, plain := tmp_path / "plain")
    edit(plain / "decider_config.json", temperature=None, temperature_by_type=None)
    other = load_scorer(model=plain, device="cpu")[0].score(request())["metadata"]
    assert other["x_warnings"] == [UNCALIBRATED]
    assert other["x_fingerprint"] != own["x_fingerprint"]


def test_a_temperature_file_acts_on_the_logprobs_that_it_was_fitted_to(decider, folder, tmp_path):
    (file := tmp_path / "t.json").write_text(json.dumps({"temperature_by_type": {"choice": 3, "score": 3}}))
    raw = decider.score(request(return_logprobs=True))["answers"]
    served = load_scorer(model=folder, device="cpu", temperature_file=file)[0].score(request())["answers"]
    for key in ("team", "mood"):
        weights = np.exp(np.array(list(raw[key]["logprobs"][0].values())) / 3)
        assert list(served[key]["probabilities"].values()) == pytest.approx(weights / weights.sum(), abs=1e-4)


@pytest.mark.parametrize("dtype", ["bfloat16", "int8"])
def test_it_runs_in_a_narrow_type(dtype, decider, folder):
    if dtype == "int8" and not has_int8(torch.device("cpu")):
        pytest.skip("This processor has no int8.")
    narrow, facts = load_scorer(model=folder, device="cpu", dtype=dtype)
    assert facts["dtype"] == dtype
    assert probabilities(narrow.score(request())) == pytest.approx(probabilities(decider.score(request())), abs=0.05)
    if dtype == "int8":
        assert_same(narrow.score_many([request("Short."), request()])[1], narrow.score(request()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layout": "chat"}, "asks for the chat layout"),
        ({"layout": "plain", "chat_template": True}, "asks for the chat layout"),
        ({"layout": "novel"}, "asks for the novel layout"),
        ({"temperature_by_options": {"a": 1, "b": 0}}, "sets temperature_by_options"),
        ({"neutralize_none": True}, "does not set neutralize_none to false"),
        ("{}", "does not set neutralize_none to false"),
        ({"temperature": 0}, "decider_config.json: temperature: Input should be greater than 0"),
        ({"temperature_by_type": {"bool": 1}}, "decider_config.json: temperature_by_type.bool"),
        ("{", "decider_config.json: Invalid JSON"),
        ({"model_type": "novel"}, "remote code is never run"),
        ({"model_type": "bert"}, "no causal language model"),
        ("few labels", "lacks a decider's 255 labels"),
    ],
)
def test_what_cannot_be_served_is_refused_before_its_weights_are_fetched(change, message, folder, repository):  # noqa: F811
    shutil.copytree(folder, repository.path)
    if change == "few labels":
        byte_tokenizer(pairs=3).save_pretrained(repository.path)
    elif isinstance(change, str):
        (repository.path / "decider_config.json").write_text(change)
    else:
        edit(repository.path / ("config.json" if "model_type" in change else "decider_config.json"), **change)
    with pytest.raises(SetupError, match=message):
        load_scorer(model="maker/model", device="cpu")
    assert not repository.weights()


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:unclosed file.*decider_config:ResourceWarning")  # The package leaves it open.
@pytest.mark.parametrize(("name", "isolated"), [("qwen3.5", True), ("gemma2", False), ("granite", True)])
def test_it_agrees_with_its_makers_package(name, isolated, tmp_path):
    from decider.infer import Decider

    write_decider(tmp_path, *LANGUAGE_MODELS[name][:2], isolated_levels=isolated)
    if name == "qwen3.5":  # This class has rules of its own, such as composing accents.
        edit(tmp_path / "tokenizer_config.json", tokenizer_class="Qwen2Tokenizer", unk_token="</s>", eos_token="</s>")
    ours, theirs = load_scorer(model=tmp_path, device="cpu")[0], Decider(str(tmp_path), device="cpu")
    many = {"type": "choice", "instructions": ["Which?"], "criteria": dict.fromkeys(map(str, range(30)))}
    asked = ASKED | {"many": many, "gap": QUESTIONS["mood"]}
    for state in ("The cafe\u0301 is late.", {"z": [{"_index": "é"}, *range(7)], "a": None}):
        expected = probabilities(theirs.system_one(state, asked))
        assert probabilities(ours.score(request(state, asked))) == pytest.approx(expected, abs=1e-4)
