"""Tiny random checkpoints in other makers' formats, and what must hold for every such format."""

import json
import string

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from schema_head import RequestError
from schema_head.protocol import Limits
from tests.model.test_backbones import DECODER
from tests.support import QUESTIONS, assert_differ, assert_same, probabilities, request

CONTROL = ["<s>", "</s>", "<think>"]
DECIDER = {"neutralize_none": False, "temperature": 1.5, "temperature_by_type": {"noul": 2.0, "score": 0.7}}


def byte_tokenizer(pairs=12):
    """Single bytes, pairs of capitals, and merges that show where a text was cut before it was tokenized."""
    merges = [(a, b) for a in string.ascii_uppercase[:pairs] for b in string.ascii_uppercase if a + b != "AC"]
    merges += [("(", "B"), (".", "Ċ"), (":", "Ċ"), ("?", "M")]
    pieces = [*CONTROL, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder, tokenizer.post_processor = (
        decoders.ByteLevel(),
        processors.BertProcessing(("</s>", 1), ("<s>", 0)),
    )
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="</s>")


def write_decider(path, model_type="qwen3", sizes=DECODER, **settings):
    (tokenizer := byte_tokenizer()).save_pretrained(path)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(model_type, **sizes))
    model.save_pretrained(path)
    (path / "decider_config.json").write_text(json.dumps(DECIDER | settings))
    return model.eval(), tokenizer


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def check_nothing_else_changes_an_answer(scorer):
    """Neither batch-mates, nor sibling questions, nor a request that runs during a pause."""
    whole, other = scorer.score(request()), request("Another, and a much longer one. " * 3)
    assert_same(scorer.score_many([request("Short."), request(), other])[1], whole)
    alone = {}
    for key, question in QUESTIONS.items():
        alone |= probabilities(scorer.score(request(questions={key: question})))
    assert alone == pytest.approx(probabilities(whole), abs=1e-4)
    outer, inner, nested = scorer.plan(request()), scorer.plan(request("Hi.", {"q": {"type": "noul"}})), []
    assert_same(scorer.respond(outer, scorer.run([outer], pause=lambda: nested.append(scorer.run([inner])))), whole)
    assert len(nested) >= 3


def check_keys_keep_their_order(scorer, client):
    states = [{"z": "Late.", "a": "Today."}, {"a": "Today.", "z": "Late."}]
    first, second = (client.post("/v1/systemone", content=json.dumps(request(one))).json() for one in states)
    assert_same(first, scorer.score(request(states[0])))
    assert_differ(first, second)


def check_evidence(scorer):
    """A passage's weight is what the answer loses without it, with the other fields in their order."""
    state, asked = {"z": "It is late.", "m": "I want it now.", "a": "Call me."}, {"mood": QUESTIONS["mood"]}
    answer = scorer.score(request(state, asked, evidence=True))["answers"]["mood"]
    best, p = max(answer["probabilities"].items(), key=lambda pair: pair[1])
    assert len(answer["x_evidence"]) == 3
    for one in answer["x_evidence"]:
        rest = {key: text for key, text in state.items() if [key] != one["path"]}
        without = scorer.score(request(rest, asked))["answers"]["mood"]["probabilities"][best]
        assert one["weight"] == pytest.approx(abs(p - without), abs=1e-4)


def check_work_limit(scorer):
    tokens = scorer.score(body := request(permutations=3))["usage"]["input_tokens"]
    assert scorer.plan(body, limits=Limits(work=tokens)).tokens == tokens
    with pytest.raises(RequestError, match="this server's limit"):
        scorer.plan(body, limits=Limits(work=tokens - 1))
