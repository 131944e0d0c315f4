"""A URL as the model, against stand-ins for each engine."""

import json

import numpy as np
import pytest

import eval_head
import schema_head
from schema_head import RequestError, load_scorer
from schema_head.evaluation.predictions import read_predictions
from schema_head.model.settings import ENGINE_KEY_VARIABLE, ESCALATION_KEY_VARIABLE, KEY_VARIABLE
from schema_head.model.trained_states import state_hash, write_trained_states
from schema_head.protocol import SetupError
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.remote.stand_ins import Engine, Ollama, Refused, Sglang, TypeSafe, Vllm, shares
from tests.support import CHECKPOINT, FIXTURES, NOUL, assert_same, choice, probabilities, request, write_model

NAMES = ["apple", "pear", "plum"]
FRUIT = {"fruit": {"type": "choice", "criteria": dict.fromkeys(NAMES)}}
CHAT = {"decides": False}
EVERY_WAY = [(Engine, {}), (Ollama, {}), (Vllm, {}), (Sglang, {}), (TypeSafe, {})]
EVERY_WAY += [(Engine, CHAT), (Ollama, CHAT), (Vllm, CHAT)]


def front(engine, name=""):
    return load_scorer(model=engine.url + name)[0]


def refusal(scorer, body):
    with pytest.raises(RequestError) as raised:
        scorer.score(body)
    return raised.value


@pytest.mark.parametrize(("kind", "changes"), EVERY_WAY)
def test_rotations_temperature_and_evidence_are_ours(start, kind, changes):
    scorer = front(engine := start(kind, **changes))
    state = "The sun is up. I ate a pear. Then I left."
    response = scorer.score(request(state, FRUIT, permutations=3, temperature=2, evidence=True))
    turns = np.array([np.roll(shares(state, NAMES[at:] + NAMES[:at]), at) for at in range(3)]) ** 0.5
    expected = (turns / turns.sum(1, keepdims=True)).mean(0)
    assert list(probabilities(response).values()) == pytest.approx(expected, abs=0.01 if kind is TypeSafe else 1e-6)
    assert response["answers"]["fruit"]["x_evidence"][0]["text"] == "I ate a pear."
    assert response["model"] == engine.models[-1]
    assert ("uncalibrated" in str(response["metadata"]["x_warnings"])) == bool(changes)
    assert changes or {tuple(body) for body in engine.seen} == {("model", "state", "questions")}


@pytest.mark.parametrize("changes", [{}, CHAT])
def test_what_the_format_allows_reaches_a_strict_engine(start, changes):
    scorer = front(engine := start(Ollama, **changes))
    questions = {
        "lone": {"type": "choice", "criteria": {"only": None}},
        "sided": {"type": "noul", "criteria": {"false": {"why": "none"}}, "note": "unknown"},
        "levels": {"type": "score", "instructions": ["How", "far?"], "criteria": [None, {"a": 1}]},
    }
    engine.seen.clear()
    response = scorer.score(request(None, questions, permutations=2))
    assert response["answers"]["lone"]["probabilities"] == {"only": 1}
    assert response["answers"]["sided"]["noul"] == pytest.approx(shares("", "ab")[0])
    assert len(engine.seen) == (3 if changes else 1)


def test_many_questions_are_split_and_counted(start):
    scorer = front(start(Vllm))
    response = scorer.score(request("true", {str(n): {"type": "noul"} for n in range(130)}))
    assert (len(response["answers"]), response["usage"]["input_tokens"]) == (130, 3 * 7)


@pytest.mark.parametrize(("kind", "changes"), EVERY_WAY)
def test_a_state_past_the_context_is_too_long(start, kind, changes):
    scorer = front(start(kind, context=200, **changes))
    # The first is only a little too long, so a cut one's count of tokens looks right.
    assert {refusal(scorer, request("word " * words, NOUL)).code for words in (201, 900)} == {"too_long"}
    assert scorer.score(request("word " * 150, NOUL))["answers"]["q"]["noul"] > 0


@pytest.mark.parametrize(
    ("changes", "body", "code", "cause"),
    [
        ({}, request("x" * 2**16, NOUL), "too_long", "more bytes than the engine takes"),
        ({}, request("a", {"q": choice(27)}), "bad_option_count", "27 options, and some engines take only 26"),
        (CHAT, request("a", {"q": choice(21)}), "bad_option_count", "lists only its 20"),
        (CHAT | {"most_listed": 100}, request("a", {"q": choice(27)}), "bad_option_count", "one for each letter"),
        ({}, request() | {"images": ["data:image/png;base64,"]}, "bad_image", "cannot read images"),
    ],
)
def test_limits_are_our_errors(start, changes, body, code, cause):
    error = refusal(front(start(Ollama, **changes)), body)
    assert (error.code, error.status) == (code, 422)
    assert cause in error.message


def test_an_unlisted_label_gets_a_floor_and_none_at_all_an_error(start):
    scorer = front(engine := start(Vllm, **CHAT))
    response = scorer.score(request("pear " * 30, FRUIT))
    assert probabilities(response)["fruit", "plum"] == pytest.approx(0.001 / 18 / 2 / 0.9, rel=1e-3)
    assert "not among the 20 likeliest" in response["metadata"]["x_warnings"][-1]
    engine.first_token = "<think>"
    assert "with '<think>'" in refusal(scorer, request("a", FRUIT)).message
    with pytest.raises(SetupError, match="thinking turned off"):
        front(engine)


@pytest.mark.parametrize("kind", [Engine, Ollama, Vllm, Sglang, TypeSafe])
def test_a_model_is_named_in_the_url(start, kind):
    engine = start(kind, models=("one", "two"))
    with pytest.raises(SetupError, match=f"several models: 'one', 'two'. Name one, as in {engine.url}#one"):
        front(engine)
    with pytest.raises(SetupError, match=r"no model 'three'\. It lists 'one', 'two'"):
        front(engine, "#three")
    assert all("messages" not in body for body in engine.seen)
    assert front(engine, "/v1/#two").score(request())["model"] == engine.seen[-1]["model"] == "two"


def test_the_chat_route_can_be_named_and_turns_thinking_off(start):
    front(engine := start(Ollama), "/v1/chat/completions#nimble")
    assert (engine.seen[-1]["reasoning_effort"], engine.seen[-1]["top_logprobs"]) == ("none", 20)
    assert engine.seen[-1]["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"gone": True}, "No answer from .* in 3 tries"),
        ({"key": "k"}, f"HTTP 401.*{ENGINE_KEY_VARIABLE}"),
        (CHAT | {"chats": False}, "/v1/systemone: HTTP 501.*/v1/chat/completions: HTTP 404"),
        (CHAT | {"chat": lambda _: {"choices": [{"logprobs": None}]}}, "no top_logprobs"),
        (CHAT | {"owner": "other", "count": lambda _: None}, "a cut would go unseen"),
    ],
)
def test_the_trial_names_what_is_wrong(start, changes, cause):
    with pytest.raises(SetupError, match=cause):
        front(start(Engine, **changes))


def test_an_engine_that_is_loading_is_waited_for(start):
    def loading(_):
        if len(engine.seen) < 7:
            raise Refused(503, "Loading model")

    engine = start(Engine, before=loading)
    assert front(engine).models[0].name == "kev"


@pytest.mark.parametrize("url", ["http://", "http://:secret@127.0.0.1:port", "http://127.0.0.1:1/?key=secret"])
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(SetupError, match="The URL") as raised:
        load_scorer(model=url)
    assert "secret" not in str(raised.value)


def test_each_key_goes_only_to_its_own_address(start, monkeypatch):
    first, second, third = (start(Engine, models=(name,)) for name in "abc")
    for variable, key in ((KEY_VARIABLE, "own"), (ENGINE_KEY_VARIABLE, "first"), (ESCALATION_KEY_VARIABLE, "third")):
        monkeypatch.setenv(variable, key)
    with pytest.raises(SetupError, match="One key is given for"):
        load(Settings(model=[first.url, second.url]))
    keyed = second.url.replace("//", "//:second@")
    scorer = load(Settings(model=[first.url, keyed], escalate_to=third.url, escalate_below=1.0))
    assert scorer.score(request())["answers"]["team"]["x_model"] == "remote:c"
    assert [one.keys for one in (first, second, third)] == [{"Bearer first"}, {"Bearer second"}, {"Bearer third"}]
    assert "second@" not in repr([scorer.settings.calling, *(model.spec for model in scorer.loaded)])


def test_a_key_is_in_no_error_and_no_fingerprint(start):
    one, other = start(Engine, key="right-key"), start(Engine)
    with pytest.raises(SetupError, match=r"Invalid key: Bearer \*\*\*") as raised:
        load_scorer(model=one.url.replace("//", "//:wrong-key@"))
    assert "wrong-key" not in str(raised.value)
    facts = [load_scorer(model=url)[1] for url in (one.url.replace("//", "//:right-key@"), other.url)]
    assert facts[0] == facts[1] != load_scorer(model=start(Engine, **CHAT).url)[1]


def test_an_engine_answers_what_the_first_model_cannot_read(start, tiny_folder):
    scorer = load(Settings(model=[tiny_folder], device="cpu", escalate_to=start(Engine).url, escalate_below=0.0))
    assert scorer.score(request("我的包裹迟到了一个星期", NOUL))["answers"]["q"]["x_model"] == "remote:kev"


@pytest.fixture
def rows(tmp_path):
    """The named fruit is right four times in five, though the model is sure of it."""
    path = tmp_path / "rows.jsonl"
    questions = ({"fruit": FRUIT["fruit"] | {"label": "pear" if n % 5 else "plum"}} for n in range(30))
    path.write_text("".join(json.dumps({"state": "pear " * 9, "questions": one}) + "\n" for one in questions))
    return path


def test_rounded_zeros_are_calibrated(start, rows, out, tmp_path):
    url, file = start(TypeSafe).url, tmp_path / "t.json"
    assert eval_head.main([str(rows), "--model", url, "--output", str(out), "--calibrate", str(file)]) == 0
    assert 2 < json.loads(file.read_text())["temperature_by_type"]["choice"] < 5
    (row,) = schema_head.load(url, temperature_file=file).predict(["pear " * 9], FRUIT)
    assert row.answers["fruit"].probabilities["pear"] == pytest.approx(0.8, abs=0.01)
    with pytest.raises(SetupError, match="fitted on another model"):
        schema_head.load(url, served_model="jev-2", temperature_file=file)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"gone": True}, "No answer from"), ({"decide": lambda *_: {"model": "new", "answers": ANSWERS}}, "changed")],
)
def test_a_run_stops_with_its_engine_and_resumes(start, rows, out, monkeypatch, capsys, change, cause):
    monkeypatch.setattr("schema_head.evaluation.run.CHUNK_ROWS", 10)
    engine = start(Engine, before=lambda _: len(engine.seen) == 15 and vars(engine).update(change))
    flags = [str(rows), "--model", engine.url, "--output", str(out), "--retries", "1"]
    assert eval_head.main(flags) == 2
    assert cause in capsys.readouterr().err
    assert len(list(read_predictions(out / "predictions.jsonl"))) == 10
    vars(engine).pop("decide", None)
    engine.gone = False
    assert eval_head.main(flags) == 0


ANSWERS = {"fruit": {"probabilities": dict.fromkeys(NAMES, 1 / 3)}}


@pytest.fixture
def ours(start, make_client):
    """A scorer, and one that stands in front of it over HTTP."""

    def make(model):
        client = make_client(scorer := load_scorer(model=model, device="cpu")[0])

        def respond(path, _, data):
            response = client.post(path, content=data) if data else client.get(path)
            if response.is_error:
                raise Refused(response.status_code, response.json())
            return response.json()

        return scorer, front(start(Engine, respond=respond, error=lambda _, body: body))

    return make


def test_our_own_server_tells_what_it_was_trained_on(ours, tmp_path, t5_snapshot):
    write_trained_states([state_hash("Seen.")], folder := write_model(tmp_path / "m", t5_snapshot))
    local, remote = ours(folder)
    assert_same(response := remote.score(request("Seen.")), local.score(request("Seen.")))
    assert (response["model"], response["metadata"]["x_trained"]) == ("m", True)


def test_our_own_server_keeps_its_questions_and_errors(ours, monkeypatch):
    monkeypatch.chdir(FIXTURES / "format-1")
    local, remote = ours(FIXTURES / "format-4" / "model")
    theirs, own = remote.score({"state": "aaa"}), local.score({"state": "aaa"})
    assert_same(theirs, own)
    scores = [[one.get("x_out_of_scope_score") for one in response["answers"].values()] for response in (theirs, own)]
    assert any(scores[0])
    assert scores[0] == pytest.approx(scores[1])
    assert (error := refusal(remote, request("a", {"new": choice(2)}))).code == "unknown_question"
    assert error.field == "questions.new"


def test_our_own_server_is_sent_images(ours):
    _, remote = ours(CHECKPOINT)
    assert remote.models[0].info.reads_images
    assert "data:image" in refusal(remote, request() | {"images": ["no"]}).message
