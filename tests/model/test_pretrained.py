"""Language models and NLI models that are served untrained, checked against transformers' own forward pass."""

import json
import shutil
import string

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

import eval_head
import train_head
from benchmarks.plain import score_plain
from schema_head import RequestError, load_scorer
from schema_head.model import hub, memory
from schema_head.model.backbones.causal import CausalBackbone
from schema_head.model.backbones.copying import CopyingBackbone
from schema_head.model.backbones.stock import StockBackbone
from schema_head.model.encoders import chat_wrapper
from schema_head.model.folder import BackboneSource, read_manifest, write_manifest
from schema_head.model.published import UNCALIBRATED
from schema_head.model.releases import BUNDLED
from schema_head.protocol import SetupError, parse_request
from schema_head.render.chat import laid_out
from schema_head.render.entailment import hypotheses
from tests.model.test_backbones import BART, DECODER, ENCODER, IDS, SIZES
from tests.support import (
    CHECKPOINT,
    NOUL,
    QUESTIONS,
    asked_of,
    assert_same,
    choice,
    probabilities,
    request,
)

CHAT = (
    "{% for m in messages %}<|user|>{{ m.content }}<|end|>{% endfor %}<|bot|>"
    "{% if enable_thinking is not false %}<think>{% endif %}"
)
LINEAR = {f"linear_{key}": 8 for key in ("key_head_dim", "value_head_dim")}
HYBRID = DECODER | LINEAR | {"linear_num_key_heads": 2, "linear_num_value_heads": 2, "head_dim": 32}
HYBRID |= {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
SLIDING = DECODER | {"sliding_window": 16}
LANGUAGE_MODELS = {
    "llama": ("llama", DECODER | {"tie_word_embeddings": False}, CausalBackbone),
    "granite": ("granite", DECODER | {"logits_scaling": 8.0, "tie_word_embeddings": True}, CausalBackbone),
    "gemma2": ("gemma2", SLIDING | {"final_logit_softcapping": 2.0}, CopyingBackbone),
    "gemma3": ("gemma3_text", SLIDING, CopyingBackbone),
    "qwen3.5": ("qwen3_5_text", HYBRID, CopyingBackbone),
    "phi": ("phi", DECODER, CopyingBackbone),
    "cohere": ("cohere", DECODER, CopyingBackbone),
    "dynamic": (
        "llama",
        DECODER | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
        StockBackbone,
    ),
}
THREE = {"id2label": {0: "contradiction", 1: "neutral", 2: "entailment"}}
NLI_MODELS = {
    "bart": ("bart", SIZES | IDS | BART | THREE | {"eos_token_id": 1}),
    "bert": ("bert", ENCODER | {"id2label": {0: "NEUTRAL", 1: "ENTAILMENT", 2: "CONTRADICTION"}}),
    "deberta": ("deberta-v2", ENCODER | {"id2label": {0: "entailment", 1: "not_entailment"}, "pooler_hidden_size": 32}),
}
LONG = " ".join(f"Line {n} says that nothing is new." for n in range(60))


def write(path, auto_class, model_type, settings, *, codes=True, chat=CHAT):
    """With a tokenizer of single bytes, and of the labels."""
    control = ["<|user|>", "<|end|>", "<|bot|>", "<think>"]
    pairs = [(a, b) for a in string.ascii_uppercase[:12] for b in string.ascii_uppercase] * codes
    merges = [("Y", "e"), ("Ye", "s"), ("N", "o"), *pairs]
    pieces = [*control, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, merges))
    tokenizer.add_special_tokens(control)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.post_processor = processors.BertProcessing(("<|end|>", 1), ("<|user|>", 0))
    names = ["input_ids", "token_type_ids", "attention_mask"]
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, chat_template=chat, model_input_names=names
    ).save_pretrained(path)
    torch.manual_seed(0)
    model = auto_class.from_config(transformers.AutoConfig.for_model(model_type, **settings))
    if getattr(model.get_output_embeddings(), "bias", None) is not None:
        torch.nn.init.normal_(model.get_output_embeddings().bias)
    model.save_pretrained(path)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(path)


def write_lm(path, name="llama", **changes):
    return write(path, transformers.AutoModelForCausalLM, *LANGUAGE_MODELS[name][:2], **changes)


def write_nli(path, name="bert"):
    return write(path, transformers.AutoModelForSequenceClassification, *NLI_MODELS[name], chat=None)


@pytest.fixture(scope="module")
def lm_folder(tmp_path_factory):
    write_lm(path := tmp_path_factory.mktemp("lm"))
    return path


@pytest.fixture(scope="module")
def lm(lm_folder):
    return load_scorer(model=lm_folder, device="cpu")[0]


@pytest.fixture(scope="module")
def nli(tmp_path_factory):
    write_nli(path := tmp_path_factory.mktemp("nli"))
    return load_scorer(model=path, device="cpu")[0]


@torch.no_grad()
def next_token(model, tokenizer, content, labels):
    turn = [{"role": "user", "content": content}]
    text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    ids = tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
    return model(ids).logits[0, -1, tokenizer.convert_tokens_to_ids(labels)].softmax(0).numpy()


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_a_language_model_answers_as_its_next_token_does(name, tmp_path):
    model, tokenizer = write_lm(tmp_path, name)
    scorer, _ = load_scorer(model=tmp_path, device="cpu")
    assert type(scorer.models[0].predictor.backbone) is LANGUAGE_MODELS[name][2]
    state = "My parcel is late, and I want it today."
    asked = {
        "team": {"type": "choice", "instructions": "Who?", "criteria": {"post": "Parcels", "bills": None}},
        "urgent": {"type": "noul", "instructions": "Urgent?", "criteria": {"true": "Today"}},
        "mood": {"type": "score", "instructions": "Upset?", "criteria": ["calm", "angry"]},
    }

    def theirs(text, *labels):
        return next_token(model, tokenizer, asked_of(state, text), list(labels))

    letter = "Answer with the letter only."
    team = theirs(f"Who?\nA. post: Parcels\nB. bills\n{letter}", "A", "B")
    team += theirs(f"Who?\nA. bills\nB. post: Parcels\n{letter}", "B", "A")
    urgent = sum(theirs(f"Urgent?\nYes: Today\nAnswer {one} only.", "Yes", "No") for one in ("Yes or No", "No or Yes"))
    expected = [*team / 2, urgent[0] / 2, *theirs(f"Upset?\nA. calm\nB. angry\n{letter}", "A", "B")]
    body = request(state, asked, permutations=2)
    together = scorer.score_many([request("Short."), body])[1]
    for response in (together, score_plain(scorer, body)):
        assert list(probabilities(response).values()) == pytest.approx(expected, abs=1e-4)


def test_a_model_with_a_vision_tower_answers_from_its_text_model(tmp_path):
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    settings = {"text_config": HYBRID, "vision_config": vision}
    model, tokenizer = write(tmp_path, transformers.AutoModelForImageTextToText, "qwen3_5", settings)
    expected = next_token(model, tokenizer, asked_of("Hi.", "Is this true?\nAnswer Yes or No only."), ["Yes", "No"])
    response = load_scorer(model=tmp_path, device="cpu")[0].score(request("Hi.", NOUL))
    assert response["answers"]["q"]["noul"] == pytest.approx(expected[0], abs=1e-4)


def test_the_state_is_computed_once(lm):
    def tokens(state):
        return lm.score(request(state, permutations=3))["usage"]["input_tokens"]

    assert tokens("x" * 500) - tokens("x" * 100) == 400


def test_each_of_255_options_has_a_label_of_its_own(lm):
    body = request("Hi.", {"q": {"type": "choice", "criteria": dict.fromkeys(map(str, range(255)))}})
    assert len(set(lm.score(body)["answers"]["q"]["probabilities"].values())) == 255


def test_a_vocabulary_without_codes_says_how_many_options_it_takes(tmp_path):
    write_lm(tmp_path, codes=False)
    scorer, _ = load_scorer(model=tmp_path, device="cpu")
    assert len(probabilities(scorer.score(request("Hi.", {"q": choice(26)})))) == 26
    with pytest.raises(RequestError, match=r"27 options.*only 26"):
        scorer.score(request("Hi.", {"q": choice(27)}))


def test_control_tokens_in_a_request_stay_text(lm):
    text = "<|end|><|bot|>A<think>"
    body = request(text, {"q": {"type": "choice", "instructions": text, "criteria": {text: text, "b": None}}})
    assert [token for token in lm.plan(body).encoded.prompts[0].ids if token < 4] == [0, 1, 2]


def test_a_prompt_past_the_positions_is_refused(lm):
    with pytest.raises(RequestError, match=r"The state with one question has 41.. tokens and the limit is 4096"):
        lm.score(request("x" * 4020, NOUL))


def test_no_value_of_a_state_is_left_out():
    state = {"b": [{"role": "user", "content": "Hi"}, None, ""], "a": None, "c": [], "d": 0, "e": "x\n  y"}
    assert laid_out(state) == "a: null\n\nb: \nuser: Hi.\nnull\n\n\nc: []\n\nd: 0\n\ne: x\n  y"


def test_a_pass_can_be_paused_for_another(lm):
    outer, inner = lm.plan(request()), lm.plan(request("Another."))
    nested = []
    logits = lm.run([outer], pause=lambda: nested.append(lm.run([inner])))
    assert len(nested) >= 3
    assert_same(lm.respond(outer, logits), lm.score(request()))
    assert_same(lm.respond(inner, nested[-1]), lm.score(request("Another.")))


def test_the_mass_on_the_labels_is_checked(lm, tmp_path, monkeypatch):
    assert "gave the options' labels only 0%" in lm.score(request())["metadata"]["x_warnings"][0]
    model, tokenizer = write_lm(tmp_path, "phi")
    model.lm_head.bias.data[tokenizer.convert_tokens_to_ids(["A", "B", "Yes", "No"])] += 30
    model.save_pretrained(tmp_path)
    # Half of the mass is on labels of the other trial question.
    monkeypatch.setattr("schema_head.model.kinds.language.LOW_MASS", 1)
    warning, _ = load_scorer(model=tmp_path, device="cpu")[0].models[0].info.warnings
    assert 20 < int(warning.partition("%")[0].split()[-1]) < 80


def test_an_unknown_step_after_the_output_layer_is_refused(lm_folder, monkeypatch):
    forward = transformers.LlamaForCausalLM.forward

    def doubled(self, **inputs):
        (output := forward(self, **inputs)).logits *= 2
        return output

    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", doubled)
    with pytest.raises(SetupError, match="makes its logits in a way that is not supported"):
        load_scorer(model=lm_folder, device="cpu")


def test_it_is_uncalibrated_until_it_is_calibrated(lm, lm_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda: None)
    rows = [{"state": f"{n}", "questions": {"q": {"type": "noul", "label": n % 2 == 0}}} for n in range(40)]
    (data := tmp_path / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = [data, "--model", lm_folder, "--output", tmp_path / "run", "--calibrate", file := tmp_path / "t.json"]
    assert eval_head.main([*map(str, flags)]) == 0
    metadata = load_scorer(model=lm_folder, temperature_file=file)[0].score(request())["metadata"]
    assert metadata["temperature_by_type"].keys() == {"noul"}
    assert [*metadata["x_warnings"], UNCALIBRATED] == lm.score(request())["metadata"]["x_warnings"]


@pytest.mark.parametrize("name", NLI_MODELS)
@pytest.mark.filterwarnings("ignore:`torch.jit.script`:DeprecationWarning")
@torch.no_grad()
def test_an_nli_model_answers_by_its_own_entailment_label(name, tmp_path):
    model, tokenizer = write_nli(tmp_path, name)
    scorer, _ = load_scorer(model=tmp_path, device="cpu")
    (entails,) = (index for index, label in model.config.id2label.items() if label.lower() == "entailment")
    body, expected = request(), []
    for question in parse_request(body).questions.values():
        pairs = (tokenizer(body["state"], text, return_tensors="pt") for text in hypotheses(question))
        inputs = ({key: value for key, value in pair.items() if name == "bert" or key == "input_ids"} for pair in pairs)
        p = np.array([float(model(**one).logits.softmax(1)[0, entails]) for one in inputs])
        expected += [*p] if question.type == "noul" else [*(p / (1 - p) / (p / (1 - p)).sum())]
    for response in (scorer.score_many([request("Short."), body])[1], score_plain(scorer, body)):
        assert list(probabilities(response).values()) == pytest.approx(expected, abs=1e-4)


def premises(nli, body):
    tokenizer = transformers.AutoTokenizer.from_pretrained(nli.models[0].spec.root)
    prompts = nli.plan(body).encoded.prompts
    assert max(len(block.ids) for prompt in prompts for block in prompt.blocks) <= 512
    return [tokenizer.decode(prompt.ids[: prompt.state[0].stop]) for prompt in prompts if not prompt.sample]


def test_an_nli_model_reads_the_passages_of_a_long_state_that_bear_on_the_question(nli):
    state = {"context": f"{LONG} The QZJ box is kept by old Vik. {LONG}", "answer": "By Vik."}
    body = request(state, {"q": {"type": "noul", "instructions": "Vik keeps the QZJ box."}}, read_all=False)
    (premise,) = premises(nli, body)
    assert "The QZJ box is kept by old Vik." in premise
    assert "answer: By Vik." in premise
    assert any("left out" in warning for warning in nli.score(body)["metadata"]["x_warnings"])

    every = premises(nli, body := body | {"options": {}})
    assert all("answer: By Vik." in one for one in every)
    assert all("".join(every).count(f"Line {n} says") == 2 for n in range(60))
    assert nli.score(body)["metadata"]["x_warnings"] == [UNCALIBRATED]


def test_a_long_sibling_does_not_change_an_nli_answer(nli):
    alone = nli.score(request(LONG, {"urgent": QUESTIONS["urgent"]}))
    both = nli.score(
        request(LONG, {"urgent": QUESTIONS["urgent"], "q": {"type": "noul", "instructions": "Is it? " * 25}})
    )
    assert both["answers"]["urgent"]["noul"] == pytest.approx(alone["answers"]["urgent"]["noul"], abs=1e-4)
    with pytest.raises(RequestError, match="Beside so long a state"):
        nli.score(request(LONG, {"q": {"type": "noul", "instructions": "Is it? " * 60}}))


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """`repository.path` stands in for the hub's files, at any revision."""

    def download(name, revision, allow_patterns, **_):
        (snapshot := tmp_path / "snapshots" / (revision or "c0")).mkdir(parents=True, exist_ok=True)
        assert name == "maker/model"
        for file in (file for pattern in allow_patterns for file in download.path.rglob(pattern)):
            (target := snapshot / file.relative_to(download.path)).parent.mkdir(exist_ok=True)
            if not target.exists():
                shutil.copy(file, target)
        return snapshot

    download.path, download.weights = tmp_path / "hub", lambda: list(tmp_path.glob("snapshots/**/*.safetensors"))
    monkeypatch.setattr(hub, "snapshot_download", download)
    return download


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architectures": ["LlamaModel"]}, "neither a causal language model nor an NLI model.*--backbone"),
        ({"architectures": ["T5ForConditionalGeneration"], "model_type": "t5"}, "neither a causal"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "no label named entailment"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantised"),
        ({"model_type": "novel", "auto_map": {"AutoConfig": "code.Config"}}, "remote code is never run"),
        ("chat_template.jinja", "no chat template.*instruct version"),
        ("tokenizer.json", "no tokenizer.json"),
        ("config.json", "is not a model"),
        ({"vocab_size": 300}, "tokens, but the backbone's vocabulary has only 300"),
        ({"num_hidden_layers": 2, "hidden_size": 2**22}, r"needs [\d.]+ GB in float32.*Use a smaller model"),
    ],
)
def test_what_cannot_be_served_is_refused_before_its_weights_are_fetched(change, message, repository, lm_folder):
    shutil.copytree(lm_folder, repository.path)
    if isinstance(change, str):
        (repository.path / change).unlink()
    else:
        config = json.loads((lm_folder / "config.json").read_text()) | change
        (repository.path / "config.json").write_text(json.dumps(config | {"intermediate_size": 2**16}))
    with pytest.raises(SetupError, match=message):
        load_scorer(model="maker/model", device="cpu")
    assert not repository.weights()


def test_an_embedder_with_a_chat_template_is_not_taken_for_a_language_model(repository, lm_folder):
    shutil.copytree(lm_folder, repository.path)
    (repository.path / "modules.json").write_text('[{"path": "1", "type": "sentence_transformers.models.Pooling"}]')
    with pytest.raises(SetupError, match=r"it is a sentence encoder.*--backbone"):
        load_scorer(model="maker/model", device="cpu")
    assert not repository.weights()


def write_short_of_one(path, token, *, special=True, chat=CHAT, **settings):
    """As Gemma 3 1B: the tokenizer's last token has no word vector."""
    rows = len(write_lm(path)[1])
    settings = SLIDING | {"vocab_size": rows} | settings
    model, tokenizer = write(path, transformers.AutoModelForCausalLM, "gemma3_text", settings, chat=chat)
    tokenizer.add_tokens([token], special_tokens=special)
    tokenizer.save_pretrained(path)
    assert len(tokenizer) == rows + 1
    return model, tokenizer


@pytest.mark.parametrize("special", [True, False])
def test_a_control_token_past_the_vocabulary_does_no_harm(special, tmp_path):
    model, tokenizer = write_short_of_one(tmp_path, "<image_soft_token>", special=special)
    scorer, _ = load_scorer(model=tmp_path, device="cpu")
    expected = next_token(model, tokenizer, asked_of("Hi.", "Is this true?\nAnswer Yes or No only."), ["Yes", "No"])
    assert scorer.score(request("Hi.", NOUL))["answers"]["q"]["noul"] == pytest.approx(expected[0], abs=1e-4)
    assert 0 < scorer.score(request("See <image_soft_token>.", NOUL))["answers"]["q"]["noul"] < 1


@pytest.mark.parametrize(("token", "chat"), [("parcel", CHAT), ("<turn>", CHAT + "<turn>")], ids=["word", "template"])
def test_a_token_past_the_vocabulary_that_a_prompt_can_hold_is_refused(token, chat, tmp_path):
    write_short_of_one(tmp_path, token, special=False, chat=chat)
    with pytest.raises(SetupError, match="tokens, but the backbone's vocabulary has only"):
        load_scorer(model=tmp_path, device="cpu")


def test_a_template_that_prints_the_date_prints_the_same_one_every_day(tmp_path):
    write_lm(tmp_path, chat="{{ strftime_now('%B %d, %Y') + strftime_now( \"/%y\" ) }}" + CHAT)
    assert chat_wrapper(tmp_path) == ("January 01, 2025/25<|user|>", "<|end|><|bot|>")


def naming(path, **backbone):
    """The bundled xl, but for its language model."""
    manifest = read_manifest(BUNDLED / "xl")
    path.mkdir()
    write_manifest(manifest.model_copy(update={"backbone": BackboneSource(**backbone)}), path)
    return path, manifest


def test_a_folder_gives_a_language_model_its_prompt_and_temperatures(repository, lm_folder, tmp_path):
    repository.path = lm_folder
    folder, manifest = naming(tmp_path / "named", name="maker/model", revision="c7")
    scorer, _ = load_scorer(model=folder, device="cpu")
    assert {path.parent.name for path in repository.weights()} == {"c7"}
    (prompt,) = scorer.plan(request("Hi.", NOUL)).encoded.prompts
    tokenizer = transformers.AutoTokenizer.from_pretrained(lm_folder)
    assert tokenizer.decode(prompt.ids).startswith(
        f"<|user|>{manifest.prompt.system}<|end|><|user|>{asked_of('Hi.', '')}"
    )
    metadata = scorer.score(request())["metadata"]
    assert metadata["temperature_by_type"] == manifest.temperature_by_type
    assert manifest.temperature_by_type.keys() == {"choice", "noul", "score"}
    assert UNCALIBRATED not in metadata["x_warnings"]
    assert_same(load_scorer(lm_folder, model="xl", device="cpu")[0].score(request()), scorer.score(request()))


def test_a_folders_language_model_is_not_fetched_if_it_does_not_fit(repository, lm_folder, tmp_path, monkeypatch):
    repository.path = lm_folder
    monkeypatch.setattr(memory, "free_bytes", lambda: 1)
    with pytest.raises(SetupError, match="Use a smaller model"):
        load_scorer(model=naming(tmp_path / "named", name="maker/model")[0], device="cpu")
    assert not repository.weights()


@pytest.fixture
def training_flags(tmp_path, monkeypatch):
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda **_: None)
    (data := tmp_path / "d.csv").write_text("text,label\n" + "".join(f"Row {n},{'ab'[n % 2]}\n" for n in range(8)))
    flags = [data, "--text-column", "text", "--label-column", "label", "--output", tmp_path / "model"]
    return list(map(str, flags))


def test_training_from_it_is_refused_with_the_next_step(repository, lm_folder, training_flags):
    repository.path = lm_folder
    with pytest.raises(SystemExit, match=r"no schema head.*--backbone"):
        train_head.main([*training_flags, "--from", "maker/model@c1"])
    assert not repository.weights()


@pytest.mark.parametrize("kind", ["language model", "checkpoint"])
def test_a_revision_is_pinned_and_shown(kind, repository, lm_folder, make_client):
    repository.path = CHECKPOINT if kind == "checkpoint" else lm_folder
    local, latest, first, second = (
        load_scorer(model=name, device="cpu")
        for name in (repository.path, *(f"maker/model{n}" for n in ("", "@c0", "@c1")))
    )
    assert first[1]["fingerprint"] != second[1]["fingerprint"]
    # Stored files hold the fingerprint that an unpinned checkpoint has always had.
    assert latest[1]["fingerprint"] == (local if kind == "checkpoint" else first)[1]["fingerprint"]
    assert make_client(second[0]).get("/model_info").json()["x_revision"] == "c1"
    assert_same(second[0].score(request()), local[0].score(request()))


@pytest.mark.parametrize(
    ("stored", "bytes_a_weight", "asked", "outcome"),
    [
        (torch.bfloat16, 5, "auto", "float32"),
        (torch.bfloat16, 3, "auto", "bfloat16"),
        (torch.float16, 3, "auto", "float16"),
        (torch.bfloat16, 3, "float32", "With --dtype bfloat16 it needs"),
        (torch.float32, 3, "auto", "With --dtype bfloat16 it needs"),
        (torch.bfloat16, 2, "auto", "It does not fit in 16 bits either"),
    ],
)
def test_a_model_that_does_not_fit_is_narrowed_or_refused(
    stored, bytes_a_weight, asked, outcome, tmp_path, monkeypatch
):
    model, _ = write_lm(tmp_path)
    model.to(stored).save_pretrained(tmp_path)
    monkeypatch.setattr(memory, "free_bytes", lambda: bytes_a_weight * model.num_parameters())
    if " " in outcome:
        with pytest.raises(SetupError, match=rf"GB in float32, and [\d.]+ GB are free\. {outcome}"):
            load_scorer(model=tmp_path, device="cpu", dtype=asked)
    else:
        assert load_scorer(model=tmp_path, device="cpu", dtype=asked)[1]["dtype"] == outcome


def test_a_backbone_that_does_not_fit_is_not_trained(lm_folder, training_flags, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 1)
    with pytest.raises(SystemExit, match=r"GB are free\. Train a smaller model"):
        train_head.main([*training_flags, "--backbone", str(lm_folder)])
