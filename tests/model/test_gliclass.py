"""GLiClass models. Only those that are refused need no package."""

import json
import shutil
import sys
import warnings
from importlib import import_module

import pytest
import torch
import transformers

from schema_head import load_scorer
from schema_head.model import memory
from schema_head.model.int8 import has_int8
from schema_head.model.published import UNCALIBRATED
from schema_head.protocol import SetupError
from tests.model import formats
from tests.model.formats import byte_tokenizer, edit
from tests.model.test_backbones import DECODER, ENCODER
from tests.model.test_pretrained import HYBRID, repository  # noqa: F401
from tests.support import assert_same, choice, probabilities, request

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script`:DeprecationWarning")

KV = {"architecture_type": "decoder-kv", "scorer_encoder_num_layers": 1}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "max_position_embeddings": 1024}
MODERN = ENCODER | {"cls_token_id": 0, "sep_token_id": 1}
GEMMA = DECODER | {"hidden_size_per_layer_input": 8, "embedding_dim": 16, "global_head_dim": 8, "sliding_window": 16}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
MODELS = {
    "deberta": ("deberta-v2", ENCODER | RELATIVE, {"pooling_strategy": "avg", "prompt_first": True}),
    "modernbert": ("modernbert", MODERN, {"scorer_type": "mlp", "use_calibrator": True, "extract_text_features": True}),
    "qwen3": ("qwen3", DECODER, KV | {"use_calibrator": True}),
    "qwen3.5": ("qwen3_5", {"text_config": HYBRID, "vision_config": VISION}, KV | {"multimodal": True}),
    "gemma": ("embedding_gemma2", {"text_config": GEMMA}, KV | {"recurrent_steps": 3, "recurrent_read_text": True}),
}


@pytest.fixture(scope="module")
def package():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "gliclass.serve", None)  # It would import all of Ray.
        yield import_module("gliclass")


def write(package, path, name):
    (tokenizer := byte_tokenizer()).add_tokens(markers := ["<<LABEL>>", "<<SEP>>", "<<EXAMPLE>>"], special_tokens=True)
    label, separator, example = tokenizer.convert_tokens_to_ids(markers)
    model_type, sizes, settings = MODELS[name]
    config = package.GLiClassModelConfig(
        encoder_config=transformers.AutoConfig.for_model(model_type, **sizes),
        encoder_model="maker/backbone",
        class_token_index=label,
        text_token_index=separator,
        sep_token_index=separator,
        example_token_index=example,
        scorer_mlp_hidden_size=32,
        initializer_range=0.2,
        **settings,
    )
    torch.manual_seed(0)
    model = package.GLiClassModel(config)
    if model.calibrator:  # A new one changes nothing.
        torch.nn.init.normal_(model.calibrator.mlp[-1].weight, std=0.05)
    model.save_pretrained(path)
    tokenizer.save_pretrained(path)
    return path


@pytest.fixture(scope="module")
def folder(package, tmp_path_factory):
    """A model whose pooling would take padding for text."""
    return write(package, tmp_path_factory.mktemp("gliclass"), "deberta")


@pytest.fixture(scope="module")
def gliclass(folder):
    return load_scorer(model=folder, device="cpu")[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder_config": {"model_type": "novel"}}, "its backbone's type, novel, and remote code is never run"),
        ({"encoder_config": None}, "config.json: encoder_config"),
        ({"encoder_config": {"model_type": "qwen2"}}, "a uni-encoder on a qwen2 decoder"),
        ({"architecture_type": "bi-encoder"}, "its architecture_type is bi-encoder"),
        ({}, r"needs an extra: pip install 'schema-head\[gliclass\]'"),
    ],
)
def test_what_is_refused_without_the_package(change, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gliclass", None)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "GLiClass", "encoder_config": {}} | change))
    with pytest.raises(SetupError, match=message):
        load_scorer(model=tmp_path, device="cpu")


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_its_makers_package(name, package, tmp_path):
    scorer, _ = load_scorer(model=write(package, tmp_path, name), device="cpu")
    pipeline = package.ZeroShotClassificationPipeline(
        package.GLiClassModel.from_pretrained(tmp_path),
        transformers.AutoTokenizer.from_pretrained(tmp_path),
        classification_type="single-label",
        device="cpu",
        max_length=10**9,
        progress_bar=False,
    )

    def theirs(prompt, labels, *, rotated=True):
        """The mean over two rotations."""
        orders = labels, labels[1:] + labels[:1] if rotated else labels
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # The package's own, not ours.
            found = [
                pipeline("My: box\nis:\n- late", one, prompt=prompt, return_hierarchical=True)[0] for one in orders
            ]
        return [sum(scores[label] for scores in found) / 2 for label in labels]

    asked = {
        "team": {"type": "choice", "instructions": "Who?", "criteria": {"post": "Parcels", "bills": None}},
        "urgent": {"type": "noul"},
        "mood": {"type": "score", "instructions": "Upset?", "criteria": ["calm", "cross", "angry"]},
        "many": choice(30),
    }
    expected = [*theirs("Who?", ["Parcels", "bills"]), theirs(None, ["yes", "no"])[0]]
    expected += theirs("Upset?", ["calm", "cross", "angry"], rotated=False)
    expected += theirs(None, list(asked["many"]["criteria"].values()))
    assert abs(expected[3] - expected[4]) > 1e-3  # Labels that all tie would agree in any order.
    body = request({"My": "box", "is": ["late"]}, asked, permutations=2)
    response = scorer.score(body)
    assert list(probabilities(response).values()) == pytest.approx(expected, abs=1e-4)
    assert (UNCALIBRATED in response["metadata"]["x_warnings"]) == ("use_calibrator" not in MODELS[name][2])


@pytest.mark.full
def test_it_keeps_the_rules_of_every_kind(gliclass, make_client):
    formats.check_nothing_else_changes_an_answer(gliclass)
    formats.check_keys_keep_their_order(gliclass, make_client(gliclass))
    formats.check_evidence(gliclass)
    formats.check_work_limit(gliclass)


@pytest.mark.full
def test_options_with_one_description_keep_a_probability_each(gliclass):
    asked = {"q": {"type": "choice", "criteria": {"a": "Same", "b": "Same", "c": "<<LABEL>>"}}}
    found = probabilities(gliclass.score(request("Hi <<LABEL>>.", asked))).values()
    assert (len(set(found)), sum(found)) == (3, pytest.approx(1))


@pytest.mark.full
@pytest.mark.parametrize("name", ["deberta", "gemma"])
def test_it_runs_in_a_narrow_type_and_from_one(name, package, tmp_path):
    package.GLiClassModel.from_pretrained(write(package, tmp_path / "wide", name)).bfloat16().save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(tmp_path / "wide").save_pretrained(tmp_path)
    stored = json.loads((tmp_path / "config.json").read_text())["encoder_config"]
    edit(tmp_path / "config.json", encoder_config=stored | {"dtype": "bfloat16"})
    answers, frequencies = [], []
    for dtype in ["float32", "bfloat16"] + ["int8"] * has_int8(torch.device("cpu")):
        scorer, facts = load_scorer(model=tmp_path, device="cpu", dtype=dtype)
        assert facts["dtype"] == dtype
        answers.append(probabilities(scorer.score(request())))
        assert answers[-1] == pytest.approx(answers[0], abs=0.05)
        buffers = scorer.models[0].predictor.backbone.module.named_buffers()
        frequencies.append([buffer.tolist() for key, buffer in buffers if key.endswith("inv_freq")])
        assert frequencies[-1] == frequencies[0]
    assert bool(frequencies[0]) == (name == "gemma")


@pytest.mark.full
def test_its_configuration_names_no_code_that_runs_and_changes_its_fingerprint(gliclass, folder, tmp_path):
    shutil.copytree(folder, path := tmp_path / "model")
    (tmp_path / "adapter_config.json").write_text("{")
    named = {"attn_implementation": "./no-kernel", "auto_map": {"AutoModel": "code.Model"}}
    stored = json.loads((path / "config.json").read_text())["encoder_config"]
    edit(path / "config.json", encoder_config=stored | named, encoder_model_name=str(tmp_path), **named)
    scorer, facts = load_scorer(model=path, device="cpu")
    assert_same(scorer.score(request()), gliclass.score(request()))
    assert facts["fingerprint"] != gliclass.models[0].info.fingerprint


@pytest.mark.full
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_token_index": 5}, r"<<LABEL>> is token \d+ in its tokenizer, but its class_token_index is 5"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised"),
        ({"vocab_size": 300}, "vocabulary has only 300"),
        ("no markers", "tokenizer.json: it has no token <<LABEL>>"),
        ("no room", "Use a smaller model"),
    ],
)
def test_what_is_refused_before_its_weights_are_fetched(change, message, folder, repository, monkeypatch):  # noqa: F811
    shutil.copytree(folder, repository.path)
    if change == "no markers":
        byte_tokenizer().save_pretrained(repository.path)
    elif change == "no room":
        monkeypatch.setattr(memory, "free_bytes", lambda: 1)
    else:
        edit(repository.path / "config.json", **change)
    with pytest.raises(SetupError, match=message):
        load_scorer(model="maker/model", device="cpu")
    assert not repository.weights()


@pytest.mark.full
def test_weights_that_its_configuration_does_not_fit_are_refused(folder, repository):  # noqa: F811
    shutil.copytree(folder, repository.path)
    edit(repository.path / "config.json", use_calibrator=True)
    with pytest.raises(SetupError, match="lacks the tensor calibrator"):
        load_scorer(model="maker/model", device="cpu")
