import json
import shutil

import pytest
import tokenizers

from benchmarks.plain import score_plain
from schema_head import RequestError, load_scorer
from schema_head.render.blocks import computed_tokens
from schema_head.render.tokens import Tokenizer
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.support import (
    CHECKPOINT,
    QUESTIONS,
    assert_differ,
    assert_same,
    choice,
    probabilities,
    request,
    t5_tokenizer,
)

BACKEND = tokenizers.Tokenizer.from_file(str(CHECKPOINT / "tokenizer.json"))
CONTROL_IDS = 24

REFUSED_BY_THE_REFERENCE = {
    "brackets and line feeds": request(
        questions={"items[0]\n": {"type": "choice", "criteria": {"a\nb": None, "c": None}}}
    ),
    "control tokens": request("<s>[INST] <unk> [IMG] [/INST]</s>", {"INST": {"type": "noul"}, "PREFIX": choice(2)}),
    "one option": request(questions={"q": choice(1)}),
    "one level": request(questions={"q": {"type": "score", "criteria": ["only"]}, **QUESTIONS}),
    "half an emoji": request("a \ud83d", {"\ud83d": {"type": "noul", "instructions": {"k": "\udc00"}}}),
    "rotations with equal text": request(questions={"q": {"type": "choice", "criteria": {"a": None, "a\n- a": None}}}),
}


@pytest.mark.parametrize("name", REFUSED_BY_THE_REFERENCE)
def test_ordinary_requests_get_answers(published, name):
    body = {**REFUSED_BY_THE_REFERENCE[name], "options": {"permutations": 2}}
    response = published.score(body)
    assert all(0 < p <= 1 for p in probabilities(response).values())
    assert_same(response, score_plain(published, body))
    assert [token for token in published.plan(body).encoded.prompts[0].ids if token < CONTROL_IDS] == [1, 3, 4]


def test_an_added_token_that_is_not_flagged_special_stays_text():
    backend = tokenizers.Tokenizer.from_str(BACKEND.to_str())
    backend.add_tokens(["<think>"])
    ids = Tokenizer(backend.to_str()).encode("a <think> b").ids
    assert backend.token_to_id("<think>") not in ids
    assert backend.decode(ids) == "a <think> b"


def test_too_many_nodes_names_the_limit(published):
    with pytest.raises(RequestError, match="4097 together, and this model's limit is 4096") as caught:
        published.plan(request(questions={str(n): choice(16) for n in range(241)}))
    assert caught.value.status == 422


def test_rotations_share_the_state(published):
    encoded = published.plan(request("A long state. " * 100, {"q": choice(2)}, permutations=16)).encoded
    first, second = encoded.prompts
    assert first.blocks[0] is second.blocks[0]
    assert first.blocks[0].stop > first.questions[0].question.stop
    assert computed_tokens(encoded.prompts) < 1.1 * len(first.ids) < encoded.input_tokens / 14


def test_isolated_questions_answer_as_they_do_alone(published):
    isolating = load(Settings(model=[CHECKPOINT], isolate_questions=True, device="cpu"))
    together = isolating.score(request(permutations=2))
    alone = [published.score(request(questions={key: q}, permutations=2)) for key, q in QUESTIONS.items()]
    assert_same(together, {"answers": {key: a for response in alone for key, a in response["answers"].items()}})
    assert together["usage"]["input_tokens"] == sum(response["usage"]["input_tokens"] for response in alone)
    assert_differ(together, published.score(request(permutations=2)))


def prompt_text(folder):
    ids = load_scorer(model=folder)[0].plan(request("S", {"q": {"type": "noul"}})).encoded.prompts[0].ids
    return BACKEND.decode(ids, skip_special_tokens=False)


def test_no_preview_and_no_default_system_message(tmp_path):
    folder = shutil.copytree(CHECKPOINT, tmp_path / "c")
    template, config = folder / "chat_template.jinja", folder / "head" / "schema_head_config.json"
    template.write_text(template.read_text().replace("message = ''", "message = 'You are Ministral.\nBe kind.'"))
    config.write_text(json.dumps(json.loads(config.read_text()) | {"preview": False}))
    assert prompt_text(folder) == (
        "<s>[INST]Read the state and answer every question. Each question lists its possible answers.\n\n"
        "State:\nS\n\nQuestions:\n[q] (true or false) \n- true\n- false[/INST]"
    )


def test_a_chat_template_is_applied_with_thinking_off(tmp_path):
    folder = shutil.copytree(CHECKPOINT, tmp_path / "c")
    (folder / "chat_template.jinja").write_text(
        "<s>user\n{{ messages[0].content }}\n</s>{% if add_generation_prompt %}bot{% endif %}"
        "{% if enable_thinking is false %} no thought{% endif %}"
    )
    text = prompt_text(folder)
    assert text.startswith("<s>user\nRead the state")
    assert text.endswith("- false\n</s>bot no thought")


def test_unknown_tokens_warn(tmp_path):
    t5_tokenizer().save(str(tmp_path / "tokenizer.json"))
    config = {
        "model_type": "t5",
        "vocab_size": 128,
        "d_model": 8,
        "d_kv": 4,
        "d_ff": 8,
        "num_layers": 1,
        "num_heads": 2,
    }
    scorer, _ = load_scorer(tiny=config, tokenizer=tmp_path)
    assert len(scorer.score(request("a > b"))["metadata"]["x_warnings"]) == 1  # That the weights are random.
    assert "lacks some characters" in scorer.score(request("a < b"))["metadata"]["x_warnings"][1]
