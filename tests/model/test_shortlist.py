"""A folder like `multi`'s, checked against transformers' own forward passes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from schema_head import RequestError, load_scorer
from schema_head.model import releases
from schema_head.model.folder import BackboneSource, read_manifest, write_manifest
from schema_head.protocol import SetupError, parse_request
from schema_head.render.entailment import hypotheses
from tests.model.test_backbones import ENCODER
from tests.model.test_pretrained import LONG, NLI_MODELS, write
from tests.scoring.test_routing import JAPANESE, POLISH, refusal
from tests.support import NOUL, QUESTIONS, assert_differ, assert_same, choice, probabilities, request

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`:DeprecationWarning")

RELATIVE = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16}
SWAHILI = "Kifurushi changu bado hakijafika na hakuna mtu anayejibu ujumbe wangu."
STORED = read_manifest(releases.BUNDLED / "multi")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    root, (kind, settings) = tmp_path_factory.mktemp("shortlist"), NLI_MODELS["deberta"]
    settings = settings | RELATIVE | {"norm_rel_ebd": "layer_norm"}
    nli, tokenizer = write(root / "nli", transformers.AutoModelForSequenceClassification, kind, settings, chat=None)
    encoder, _ = write(root / "encoder", transformers.AutoModel, "bert", ENCODER, chat=None)
    prompt = STORED.prompt.model_copy(update={"encoder": BackboneSource(name=str(root / "encoder"))})
    (root / "both").mkdir()
    changes = {"backbone": BackboneSource(name=str(root / "nli")), "prompt": prompt}
    write_manifest(STORED.model_copy(update=changes), root / "both")
    return root / "both", nli, encoder, tokenizer


@pytest.fixture(scope="module")
def light(parts):
    return load_scorer(model=parts[0], device="cpu")[0]


@pytest.mark.parametrize(
    ("question", "texts"),
    [
        (choice(6), [f"item {n}: The box of size {n}" for n in range(6)]),
        (QUESTIONS["mood"], ["calm", "1", "angry"]),
        (QUESTIONS["urgent"], ["Is it urgent?"]),
        (QUESTIONS["urgent"] | {"criteria": {"true": "Today"}}, ["Yes: Today", "No"]),
    ],
)
@torch.no_grad()
def test_a_logit_is_the_odds_of_entailment_and_the_likeness(parts, light, question, texts):
    (_, nli, encoder, tokenizer), body = parts, request(questions={"q": question})

    def ids(*texts):
        return tokenizer(*texts, return_tensors="pt").input_ids

    state, *vectors = (encoder(ids(text)).last_hidden_state[0].mean(0) for text in [body["state"], *texts])
    likeness = np.array([float(torch.cosine_similarity(state, vector, 0)) for vector in vectors])
    pairs = (nli(ids(body["state"], text)).logits[0] for text in hypotheses(parse_request(body).questions["q"]))
    odds, ranked = np.array([float(yes - no) for yes, no in pairs]), np.argsort(-likeness)
    odds[ranked[3:]] = odds[ranked[:3]].min()
    logits = [*(odds + STORED.prompt.likeness[question["type"]] * likeness), STORED.prompt.even_odds]
    weights = np.exp(np.array(logits[: max(2, len(texts))]) / STORED.temperature_by_type[question["type"]])
    found = list(probabilities(light.score(body)).values())
    assert found == pytest.approx((weights / weights.sum())[: len(found)], abs=1e-4)


def test_neither_batch_mates_nor_siblings_nor_the_order_of_options_matter(light):
    many = choice(9)
    bodies = [request(questions={"q": many} | QUESTIONS), request(LONG), request("", NOUL)]
    for body, response in zip(bodies, light.score_many(bodies), strict=True):
        assert_same(response, light.score(body))
    alone = light.score(request(questions={"q": many | {"criteria": dict(reversed(many["criteria"].items()))}}))
    assert_same(alone, {"answers": {"q": light.score(bodies[0])["answers"]["q"]}})


def test_the_end_of_a_long_state_is_read(light):
    assert_differ(light.score(request(LONG)), light.score(request(f"{LONG} {'XYZ? ' * 40}")))


def test_the_state_is_read_three_times_however_many_options_there_are(light):
    assert [len(light.plan(request(questions={"q": choice(n)})).encoded.prompts[0].blocks) for n in (2, 99)] == [2, 3]


def test_the_weights_of_likeness_are_checked_and_in_the_fingerprint(parts, light, tmp_path):
    stored = json.loads((parts[0] / "model.json").read_text())
    stored["prompt"]["likeness"]["noul"] += 1
    (tmp_path / "model.json").write_text(json.dumps(stored))
    assert load_scorer(model=tmp_path, device="cpu")[1]["fingerprint"] != light.models[0].info.fingerprint
    del stored["prompt"]["likeness"]["noul"]
    (tmp_path / "model.json").write_text(json.dumps(stored))
    with pytest.raises(SetupError, match="likeness"):
        load_scorer(model=tmp_path, device="cpu")


def test_a_refusal_names_the_lightest_model_that_reads_the_text(light, monkeypatch):
    def held_to(name):
        own = replace(releases.RELEASES[name], fingerprint=light.models[0].info.fingerprint)
        monkeypatch.undo()
        monkeypatch.setitem(releases.RELEASES, name, own)

    held_to("base@3")
    for text, name in ((JAPANESE * 2, "multi"), (POLISH, "multi"), (SWAHILI, "xl")):
        assert f"Use --model {name}," in refusal(light, request(text)).message
    held_to("multi@1")
    assert light.score(request(POLISH))["answers"]
    with pytest.raises(RequestError, match="Use --model xl,"):
        light.score(request(SWAHILI))
