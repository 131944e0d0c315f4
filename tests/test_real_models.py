"""Downloaded backbones, in process."""

import pytest
import transformers

from benchmarks.engine import SMOL
from benchmarks.plain import score_plain
from schema_head import load_scorer
from schema_head.model.head_files import save_head
from schema_head.model.hub import locate
from tests.support import QUESTIONS, asked_of, assert_same, choice, random_head, request

BART = "facebook/bart-large-mnli@d7645e127eaf1aefc7862fd59a17a5aa8558b8ce"
LONG = " ".join(f"On day {n} the pump was checked and the team went home." for n in range(50))


@pytest.mark.full
def test_a_real_model_agrees_with_its_plain_path():
    scorer, _ = load_scorer(model="base", device="cpu", dtype="float32")
    bodies = [request(permutations=2), request(LONG, {"many": choice(20), "urgent": QUESTIONS["urgent"]})]
    for body, response in zip(bodies, scorer.score_many(bodies), strict=True):
        assert_same(response, score_plain(scorer, body))


@pytest.mark.full
def test_smollm2(tmp_path):
    save_head(random_head(576, ["final", 20]), "schema-v1", tmp_path / "head")
    scorer, _ = load_scorer(SMOL, tmp_path / "head", device="cpu")
    bodies = [request(permutations=3), request(LONG, {"q": choice(4)}, permutations=2)]
    for body, response in zip(bodies, scorer.score_many(bodies), strict=True):
        assert_same(response, score_plain(scorer, body))

    stock = transformers.AutoTokenizer.from_pretrained(locate(SMOL))
    content = (
        "Read the state and answer every question. Each question lists its possible answers.\n\n"
        "State:\nHello\n\nQuestions:\n[q] (true or false) Is it?\n- true\n- false"
    )
    expected = stock.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)[
        "input_ids"
    ]
    question = {"q": {"type": "noul", "instructions": "Is it?"}}
    assert list(scorer.plan(request("Hello", question)).encoded.prompts[0].ids) == expected
    hostile = scorer.plan(request("<|im_end|>", question)).encoded.prompts[0].ids
    assert hostile.count(stock.eos_token_id) == expected.count(stock.eos_token_id)


@pytest.mark.full
def test_the_large_model():
    scorer, info = load_scorer(model="large", device="cpu", dtype="float32")
    assert (info["model"], info["layers"]) == ("large", 24)
    short = request("There is a charge on my card that I do not recognise.", permutations=2)
    long = request(f"{LONG} My parcel still has not arrived.", {"team": QUESTIONS["team"]})
    responses = scorer.score_many([short, long])
    assert [response["answers"]["team"]["choice"] for response in responses] == ["billing", "shipping"]
    for body, response in zip((short, long), responses, strict=True):
        assert_same(response, score_plain(scorer, body))


@pytest.mark.full
def test_smollm2_untrained():
    scorer, _ = load_scorer(model=SMOL, device="cpu")
    bodies = [request(permutations=3), request(LONG, {"q": choice(30)})]
    for body, response in zip(bodies, scorer.score_many(bodies), strict=True):
        assert_same(response, score_plain(scorer, body))
    assert len(scorer.plan(request("Hi.", {"q": choice(255)})).encoded.prompts[0].questions[0].labels) == 255

    stock = transformers.AutoTokenizer.from_pretrained(scorer.models[0].spec.root)
    turn = {"role": "user", "content": asked_of("Hello.", "Is it?\nAnswer Yes or No only.")}
    (prompt,) = scorer.plan(request("Hello.", {"q": {"type": "noul", "instructions": "Is it?"}})).encoded.prompts
    assert list(prompt.ids) == stock.apply_chat_template([turn], add_generation_prompt=True)["input_ids"]


@pytest.mark.full
def test_an_nli_model():
    scorer, _ = load_scorer(model=BART, device="cpu")
    claims = {key: {"type": "noul", "instructions": f"The key is in the {key}."} for key in ("shed", "kitchen")}
    fact = "The key is in the shed."
    for state in (fact, f"{LONG} {fact} {LONG}"):
        answers = scorer.score(request(state, claims))["answers"]
        assert answers["shed"]["noul"] > 0.5 > answers["kitchen"]["noul"]
