"""llama.cpp, from conda-forge or elsewhere on the PATH: a model's weights in its format, and its server."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
import torch
from safetensors.torch import load_file

from schema_head.model.backbones.shared import shards

_SPLITTERS = {"llama": "smollm", "granite": "refact"}  # By model type, llama.cpp's name for how text becomes words.


def write_gguf(snapshot: Path, path: Path, *, half: bool = False) -> Path:
    """Converts the weights, vocabulary and chat template of SmolLM2 or Granite. `half` stores matrices in 16 bits."""
    config, tokenizer, settings = (
        json.loads((snapshot / f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    writer = gguf.GGUFWriter(path, kind := config["model_type"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if kind == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])

    control = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | control
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_SPLITTERS[kind])
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if one in control else gguf.TokenType.NORMAL for one in tokens])
    writer.add_token_merges([one if isinstance(one, str) else " ".join(one) for one in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in (pair for shard in shards(snapshot) for pair in load_file(shard).items()):
        if count := heads.get(name.split(".")[-2]):
            # transformers rotates a head's two halves against each other, and llama.cpp rotates neighbours.
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        values = (weight.half() if half and weight.dim() == 2 else weight.float()).numpy()
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@contextmanager
def llama_server(program: str, model: Path, *flags: object) -> Iterator[tuple["subprocess.Popen[bytes]", str]]:
    """Yields the process and its URL, once it has loaded the model."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError("llama-server has exited.")
        with suppress(httpx2.TransportError):
            return http.get(f"{url}/health").is_success
        return False

    command = [program, "--model", model, "--host", "127.0.0.1", "--port", port, *flags]
    with subprocess.Popen(list(map(str, command))) as process, httpx2.Client(trust_env=False) as http:
        try:
            while not ready():
                time.sleep(0.05)
            yield process, url
        finally:
            process.kill()


@contextmanager
def in_q8(snapshot: Path) -> Iterator[httpx2.Client]:
    """Serves a model in Q8_0, on as many threads as torch has, and yields a client for it."""
    threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        half, rounded = write_gguf(snapshot, Path(folder, "f16.gguf"), half=True), Path(folder, "q8.gguf")
        subprocess.run(["llama-quantize", half, rounded, "Q8_0", str(threads)], check=True, capture_output=True)
        flags = "--threads", threads, "--ctx-size", 1024, "--parallel", 1, "--cache-ram", 0, "--log-disable"
        with (
            llama_server("llama-server", rounded, *flags) as (_, url),
            httpx2.Client(base_url=url, timeout=None, trust_env=False) as http,
        ):
            yield http


def completion(http: httpx2.Client, ids: Sequence[int], listed: int = 1) -> dict[int, float]:
    """Has the server read these tokens anew. Returns the logprobs of the likeliest next ones."""
    body = {"prompt": ids, "n_predict": 1, "n_probs": listed, "cache_prompt": False}
    (token,) = http.post("/completion", json=body).raise_for_status().json()["completion_probabilities"]
    return {one["id"]: one["logprob"] for one in token["top_logprobs"]}
