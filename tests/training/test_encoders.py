"""Sentence encoders, used as their sentence-transformers files say."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from schema_head import load_scorer
from schema_head.render.blocks import Block
from schema_head.training import label_course
from schema_head.training.sentence_files import read_sentence_encoder
from schema_head.training.translations import join_translations
from tests.model.test_backbones import DECODER
from tests.model.test_pretrained import write, write_short_of_one
from tests.training.tables import WORDS, row, train, write_table

KINDS = ("Transformer", "Pooling", "Dense", "Normalize")
POOLED = {
    "cls_token": lambda tokens: tokens[0],
    "max_tokens": lambda tokens: tokens.amax(0),
    "mean_tokens": lambda tokens: tokens.mean(0),
    "lasttoken": lambda tokens: tokens[-1],
}


def write_encoder(place, path, mode, kinds=KINDS):
    shutil.copytree(place / "bert", path)
    return write_sentence_files(path, mode, kinds)


def write_sentence_files(path, mode, kinds=KINDS):
    files = {
        "modules.json": [{"path": kind, "type": f"sentence_transformers.models.{kind}"} for kind in kinds],
        "Pooling/config.json": {f"pooling_mode_{mode}": True},
        "Dense/config.json": {"out_features": 12, "activation_function": "torch.nn.modules.activation.Tanh"},
        "sentence_bert_config.json": {"max_seq_length": 40},
        "config_sentence_transformers.json": {"prompts": {"query": "query:", "document": "passage:"}},
    }
    for name, content in files.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).write_text(json.dumps(content))
    dense = torch.nn.Linear(transformers.AutoConfig.from_pretrained(path).hidden_size, 12)
    save_file({f"linear.{name}": part for name, part in dense.state_dict().items()}, path / "Dense/model.safetensors")
    return dense


@torch.no_grad()
def assert_reads(scorer, state, encoder, ids, mode, dense):
    """The answer is the one that transformers' own pass over these tokens gives."""
    tokens = transformers.AutoModel.from_pretrained(encoder)(torch.tensor([ids])).last_hidden_state[0]
    vector = torch.nn.functional.normalize(dense(POOLED[mode](tokens)).tanh(), dim=0)
    weights = load_file(scorer.models[0].spec.root / "head" / "label_term.safetensors")
    expected = (weights["linear.weight"] @ vector + weights["linear.bias"]).log_softmax(0)
    response = scorer.score({"state": state, "options": {"return_logprobs": True}})
    assert response["answers"]["team"]["logprobs"] == [
        pytest.approx(dict(zip(WORDS, expected.tolist(), strict=True)), abs=1e-4)
    ]


@pytest.mark.parametrize("mode", POOLED)
def test_the_served_vector_is_the_makers(place, tmp_path, mode):
    dense = write_encoder(place, encoder := tmp_path / "encoder", mode)
    model = train(place, tmp_path / "m", "--backbone", encoder, "--config", place / "untuned.toml", columns=["team"])
    scorer = load_scorer(model=model)[0]
    predictor = scorer.models[0].predictor

    (prompt,) = scorer.plan({"state": "price", "questions": predictor.info.questions}).encoded.prompts
    assert "query:price" in Tokenizer.from_file(str(encoder / "tokenizer.json")).decode(prompt.ids).replace(" ", "")
    assert_reads(scorer, "price", encoder, prompt.ids, mode, dense)

    (long,) = scorer.plan({"state": "parcel " * 60, "questions": predictor.info.questions}).encoded.prompts
    assert max(len(window.ids) for window in long.blocks) == 40


@pytest.mark.parametrize(("like", "mode"), [("Qwen3-Embedding", "lasttoken"), ("EmbeddingGemma", "mean_tokens")])
def test_a_decoder_that_embeds_reads_its_text_without_the_chat_template(like, mode, place, tmp_path):
    encoder = tmp_path / "encoder"
    if like == "EmbeddingGemma":
        _, tokenizer = write_short_of_one(encoder, "<image_soft_token>", use_bidirectional_attention=True)
    else:
        _, tokenizer = write(encoder, transformers.AutoModelForCausalLM, "qwen3", DECODER)
    dense = write_sentence_files(encoder, mode)
    table = write_table(tmp_path / "t.csv", map(row, range(30)))
    flags = "--backbone", encoder, "--config", place / "untuned.toml"
    model = train(place, tmp_path / "m", *flags, data=table, columns=["team"])
    assert_reads(load_scorer(model=model)[0], "price", encoder, tokenizer("query:price").input_ids, mode, dense)

    manifest = json.loads((model / "model.json").read_text())
    del manifest["template"]["chat"]  # A folder of format 4 was trained inside the template, and is served so.
    (model / "model.json").write_text(json.dumps(manifest | {"format_version": 4}))
    wrapped = tokenizer("<|user|>query:price<|end|><|bot|>", add_special_tokens=False).input_ids
    assert_reads(load_scorer(model=model)[0], "price", encoder, wrapped, mode, dense)


def test_an_embedder_that_was_made_with_its_chat_template_keeps_it(place, tmp_path):
    write_encoder(place, encoder := tmp_path / "e", "lasttoken")
    (encoder / "sentence_bert_config.json").write_text('{"modality_config": {"text": {}, "message": {}}}')
    assert not read_sentence_encoder(encoder, "e").plain
    assert not read_sentence_encoder(place / "bert", "bert").plain


@pytest.mark.parametrize(
    ("name", "own", "tokenizers", "length"),
    [
        ("bert", {}, 128, 128),
        ("bert", {"max_seq_length": None}, 128, 128),
        ("bert", {"max_seq_length": 256}, 512, 256),
        ("roberta", {"max_seq_length": 75}, 512, 75),
        ("bert", {"max_seq_length": 256, "tokenizer_args": {"model_max_length": 64}}, 512, 64),
        ("bert", {}, int(1e30), None),
        ("bert", {}, 1e30, None),
    ],
)
def test_the_length_is_found_where_sentence_transformers_finds_it(name, own, tokenizers, length, tmp_path):
    (tmp_path / f"sentence_{name}_config.json").write_text(json.dumps(own))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"model_max_length": tokenizers}))
    assert read_sentence_encoder(tmp_path, "e").max_tokens == length


def test_a_module_that_cannot_be_followed_is_named(place, tmp_path):
    write_encoder(place, tmp_path / "e", "cls_token", ("Transformer", "LSTM", "Pooling"))
    assert "LSTM" in read_sentence_encoder(tmp_path / "e", "e").doubt


@pytest.mark.parametrize(("name", "prompt"), [("intfloat/e5-small-v2@abc", "query: "), ("a/be5-small", "")])
def test_e5_gets_its_prompt_without_a_file(tmp_path, name, prompt):
    assert read_sentence_encoder(tmp_path, name).prompt == prompt


def test_rows_in_another_language_name_the_flag(place, tmp_path):
    rows = [[f"Meine Rechnung ist leider fehlerhaft {n}", *row(n)[1:]] for n in range(12)]
    model = train(place, tmp_path / "m", data=write_table(tmp_path / "t.csv", rows))
    assert "--multilingual" in (model / "README.md").read_text()


def test_rows_that_the_model_would_refuse_are_not_trained_on(place, t5_snapshot, tmp_path):
    rows = [[f"請求書が間違っています {n}", *row(n)[1:]] for n in range(12)]
    with pytest.raises(SystemExit, match=r"cannot read about 100% of the rows.*--multilingual"):
        train(place, tmp_path / "m", "--backbone", t5_snapshot, data=write_table(tmp_path / "t.csv", rows))


def test_few_rows_are_tuned_by_contrast_and_c_is_chosen(place, tmp_path):
    (tmp_path / "r.toml").write_text((place / "recipe.toml").read_text().replace("c = 30", ""))
    table = write_table(tmp_path / "t.csv", map(row, range(30)))
    card = (
        train(place, tmp_path / "m", "--config", tmp_path / "r.toml", data=table, columns=["team"]) / "README.md"
    ).read_text()
    assert "tuned by contrast" in card
    assert "after tuning the encoder: 100.0%" in card


def test_translations_are_joined_but_not_rewordings_or_other_texts():
    texts = [[Block((0, *ids, 0))] for ids in ((1, 2, 3), (4, 5, 6), (1, 2, 7), (8, 9))]
    assert join_translations(list("abcd"), torch.eye(2)[[0, 0, 0, 1]], texts) == list("aacd")


def test_translations_stay_on_one_side_of_the_split(place, tmp_path, monkeypatch):
    monkeypatch.setattr(label_course, "is_multilingual", lambda _: True)
    monkeypatch.setattr(label_course, "join_translations", lambda states, *_: [states[n % 12] for n in range(180)])
    card = (train(place, tmp_path / "m", "--config", place / "untuned.toml") / "README.md").read_text()
    assert "Measured on 45 held-out" in card  # Three of the 12 groups, with 15 rows each.
