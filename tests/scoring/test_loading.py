import json
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save_file

from schema_head import load_scorer
from schema_head.protocol.errors import SetupError
from tests.support import CHECKPOINT, FIXTURES, ROOT, assert_differ, assert_same, probabilities, request, write_model

HEAD_CONFIG, HEAD_WEIGHTS = "head/schema_head_config.json", "head/schema_head.safetensors"
ADAPTER_WEIGHTS, SHARD = "adapter/adapter_model.safetensors", "model-00001-of-00002.safetensors"
TINY = json.loads((FIXTURES / "tiny.json").read_text())


def edit_json(name, change):
    def edit(folder):
        content = json.loads((folder / name).read_text())
        change(content)
        (folder / name).write_text(json.dumps(content))

    return edit


def edit_tensors(name, part, replacement=None):
    def edit(folder):
        tensors = {key: tensor.clone() for key, tensor in load_file(folder / name).items()}
        key = next(key for key in sorted(tensors) if part in key)
        del tensors[key]
        save_file(tensors if replacement is None else tensors | {key: replacement}, folder / name, {"format": "pt"})

    return edit


def remove(name):
    return lambda folder: (folder / name).unlink()


def assert_stops(cause, **arguments):
    with pytest.raises(SetupError, match=cause) as caught:
        load_scorer(**arguments)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: shutil.rmtree(folder / "head"), "--adapter belongs to one schema-v1 checkpoint"),
        *((remove(name), name) for name in ("config.json", "tokenizer.json", "chat_template.jinja", SHARD)),
        *((remove(name), name) for name in (HEAD_CONFIG, HEAD_WEIGHTS, ADAPTER_WEIGHTS, "adapter/adapter_config.json")),
        (lambda folder: (folder / HEAD_WEIGHTS).write_bytes(b"version https://git-lfs"), HEAD_WEIGHTS),
        (lambda folder: (folder / HEAD_CONFIG).write_text("{"), f"{HEAD_CONFIG}: Invalid JSON"),
        (edit_tensors(HEAD_WEIGHTS, "pool_query"), "lacks the tensor pool_query"),
        (
            edit_tensors(HEAD_WEIGHTS, "in_proj", torch.zeros(48, 32)),
            r"in_proj.weight has shape \[48, 32\], but \[48, 64\]",
        ),
        (edit_tensors(SHARD, "layers.0.mlp.up_proj"), "lacks the tensor .*layers.0.mlp.up_proj"),
        (edit_tensors(SHARD, "layers.0.mlp.up_proj", torch.zeros(2, 2)), r"up_proj.weight has shape \[2, 2\]"),
        (edit_tensors(ADAPTER_WEIGHTS, "q_proj.lora_B"), "lacks the tensor .*q_proj.lora_B"),
        (edit_json("adapter/adapter_config.json", lambda c: c.update(r=8)), "lora_A.weight has shape"),
        (edit_json("adapter/adapter_config.json", lambda c: c.update(init_lora_weights="pissa")), "only a plain LoRA"),
        (edit_json(HEAD_CONFIG, lambda c: c.update(taps=["final", 4])), "tap 4 is out of range: .* 0 to 3"),
        (edit_json(HEAD_CONFIG, lambda c: c.update(taps=["final", -1])), "tap -1 is out of range"),
        (edit_json(HEAD_CONFIG, lambda c: c["head"].update(heads=5)), "not a multiple"),
        (edit_json(HEAD_CONFIG, lambda c: c["head"].update(route_blocks=1)), "has the tensor route.1"),
        (edit_json("config.json", lambda c: c.update(model_type="novel")), "novel"),
        (
            edit_json("config.json", lambda c: c["text_config"].update(num_hidden_layers=3)),
            "layers.3.*config.json has no place",
        ),
    ],
)
def test_a_damaged_checkpoint_stops_with_one_line(tmp_path, damage, cause):
    folder = shutil.copytree(CHECKPOINT, tmp_path / "c")
    damage(folder)
    assert_stops(cause, model=folder, adapter=folder / "adapter")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (edit_json("model.json", lambda c: c.update(format_version=99, template=3)), "format version 99"),
        (edit_json("model.json", lambda c: c["template"].pop("bullet")), "template: .* a bullet"),
        (lambda folder: shutil.rmtree(folder / "adapter"), "adapter_config.json does not exist"),
        (remove("model.json"), "trained on the template flan-v4"),
    ],
)
def test_a_damaged_model_folder_stops_with_one_line(tiny_folder, tmp_path, damage, cause):
    folder = shutil.copytree(tiny_folder, tmp_path / "m")
    damage(folder)
    assert_stops(cause, model=folder)


def test_settings_that_cannot_work(tiny_folder, t5_snapshot):
    assert_stops("neither a folder nor a bundled model", model="bass")
    assert_stops("is not a folder", model=tiny_folder / "nowhere")
    assert_stops("--head needs --snapshot", head_dir=CHECKPOINT / "head")
    assert_stops("its own head", model=tiny_folder, head_dir=CHECKPOINT / "head")
    assert_stops("2 models are called tiny", model=[tiny_folder, tiny_folder])
    assert_stops("--head belongs to one model", model=[tiny_folder, CHECKPOINT], head_dir=CHECKPOINT / "head")
    assert_stops("--adapter belongs to one schema-v1 checkpoint", model=tiny_folder, adapter=CHECKPOINT / "adapter")
    assert_stops("no place for", model=CHECKPOINT, adapter=tiny_folder / "adapter")
    assert_stops("has 1536 tokens, but", model=tiny_folder, tokenizer=CHECKPOINT)
    assert_stops("Unknown device", model=tiny_folder, device="gpu")
    assert_stops("not available", model=tiny_folder, device="cuda:99")
    assert_stops("Unknown dtype", model=tiny_folder, dtype="int4")
    assert_stops("over the memory cap of 1000", model=tiny_folder, memory_cap_bytes=1e3, device="cpu")
    assert_stops("model_type is missing", tiny="{}", tokenizer=t5_snapshot)


@pytest.mark.parametrize(
    "content", ["{}", '{"temperature_by_type": {"nuol": 1}}', '{"temperature_by_type": {"noul": 0}}', "[]"]
)
def test_a_bad_temperature_file(tiny_folder, tmp_path, content):
    (tmp_path / "t.json").write_text(content)
    assert_stops("t.json", model=tiny_folder, temperature_file=tmp_path / "t.json")


def test_a_temperature_file_replaces_the_models_and_knows_its_model(t5_snapshot, scorer, tmp_path):
    folder = write_model(tmp_path / "m", t5_snapshot, seed=1, temperatures={"noul": 3.0})
    own = load_scorer(model=folder)[0].score(request())["metadata"]
    assert own["temperature_by_type"] == {"noul": 3.0}
    stored, path = {"temperature_by_type": {"score": 2}, "fingerprint": own["x_fingerprint"]}, tmp_path / "t.json"
    path.write_text(json.dumps(stored), "utf-8-sig")
    metadata = load_scorer(model=folder, temperature_file=path)[0].score(request())["metadata"]
    assert (metadata["temperature_by_type"], metadata["x_warnings"]) == ({"score": 2}, [])
    assert_stops("was fitted on another model", model=scorer.models[0].spec.root, temperature_file=path)


def test_a_local_copy_of_the_backbone_is_the_same_model(tiny_folder, t5_snapshot, scorer, tmp_path):
    _, info = load_scorer(shutil.copytree(t5_snapshot, tmp_path / "copy"), model=tiny_folder)
    assert info["fingerprint"] == scorer.models[0].info.fingerprint


def test_a_merged_adapter_leaves_no_layers_and_no_language_head(scorer, published):
    assert not any(
        isinstance(layer, LoraLayer) for layer in scorer.models[0].predictor.shared.backbone.module.modules()
    )
    assert not any("lm_head" in name for name in published.models[0].predictor.shared.backbone.module.state_dict())
    assert published.models[0].facts()["head_params"] == 121_879


def test_a_backbone_that_cannot_be_downloaded_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert_stops("google/flan-t5-large is not a folder, and could not be downloaded")


def test_the_reference_flags_give_the_reference_name():
    assert load_scorer(CHECKPOINT)[1]["model"] == "standardthinking/standard-schema-8b"


def test_a_tiny_backbone_is_repeatable():
    first, *others = (
        load_scorer(tiny=given, tokenizer=CHECKPOINT)[0].score(request())
        for given in (TINY, json.dumps(TINY), FIXTURES / "tiny.json")
    )
    assert [probabilities(other) for other in others] == [probabilities(first)] * 2
    config = json.loads((CHECKPOINT / "config.json").read_text())
    assert load_scorer(CHECKPOINT, CHECKPOINT / "head", tiny=config)[1]["head_params"] == 121_879


@pytest.mark.parametrize("name", ["tiny", "checkpoint"])
def test_bfloat16_keeps_a_float32_head(name, tiny_folder, scorer, published):
    folder, exact = (tiny_folder, scorer) if name == "tiny" else (CHECKPOINT, published)
    rounded, info = load_scorer(model=folder, dtype="bfloat16", device="cpu")
    assert (info["dtype"], rounded.models[0].predictor.head.log_temp.dtype) == ("bfloat16", torch.float32)
    body = request(permutations=3)
    assert probabilities(rounded.score(body)) == pytest.approx(probabilities(exact.score(body)), abs=0.03)


def test_models_share_a_backbone_but_never_an_adapter(t5_snapshot, tmp_path, make_client):
    folders = [
        write_model(tmp_path / name, t5_snapshot, seed, targets=targets)
        for name, seed, targets in (("a", 1, ["q", "v"]), ("b", 2, ["v", "wo"]), ("bare", 1, []))
    ] + [CHECKPOINT]
    alone = {folder.name: load_scorer(model=folder)[0].score(request()) for folder in folders}
    assert_differ(alone["a"], alone["bare"])
    together, _ = load_scorer(model=folders)
    assert len({id(model.predictor.shared.backbone) for model in together.models}) == 2

    client = make_client(together, batch_wait_ms=5, max_queue=64)
    assert [entry["name"] for entry in client.get("/v1/models").json()["models"]] == [*alone, "jev-latest"]
    bodies = [{**request(), "model": name} for name in list(alone) * 8]
    with ThreadPoolExecutor(8) as pool:
        over_http = list(pool.map(lambda body: client.post("/v1/systemone", json=body).json(), bodies))
        in_threads = list(pool.map(together.score, bodies))
    for responses in (over_http, in_threads, together.score_many(bodies)):
        for body, response in zip(bodies, responses, strict=True):
            assert response["model"] == body["model"]
            assert_same(response, alone[body["model"]])
    assert together.score({**request(), "model": "jev-latest"})["model"] == "a"


def test_among_several_models_the_adapter_is_the_checkpoints(tiny_folder):
    both, alone = (
        load_scorer(model=models, adapter=CHECKPOINT / "adapter")[0]
        for models in ([tiny_folder, CHECKPOINT], CHECKPOINT)
    )
    assert_same(both.score({**request(), "model": "checkpoint"}), alone.score(request()))


def test_the_endpoint_handler(published):
    handler = runpy.run_path(ROOT / "configs" / "handler.py")["EndpointHandler"](str(CHECKPOINT))
    assert_same(handler({"inputs": request()}), published.score(request()))


@pytest.mark.parametrize("keeps_processor", [True, False])
def test_a_checkpoint_with_the_older_separate_image_settings(keeps_processor, tmp_path, published):
    newer = shutil.copytree(CHECKPOINT, tmp_path / "old") / "processor_config.json"
    content = json.loads(newer.read_text())
    newer.with_name("preprocessor_config.json").write_text(json.dumps(content.pop("image_processor")))
    newer.write_text(json.dumps(content))
    if not keeps_processor:
        newer.unlink()
    cases = map(json.loads, (FIXTURES / "cases.jsonl").read_text().splitlines())
    body = next(case["request"] for case in cases if case["request"].get("images"))
    assert_same(load_scorer(model=newer.parent, device="cpu")[0].score(body), published.score(body))
