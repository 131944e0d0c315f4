"""Latency and throughput on CUDA, with random weights at the sizes of `large` and of the published checkpoints.

It downloads nothing.

python -m benchmarks.gpu [large] [3B] [8B]
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import T5Config, T5EncoderModel

from benchmarks import workloads
from benchmarks.plain import score_plain
from benchmarks.timing import Json, Row, duration, faster, largest_gap, medians
from schema_head import HeadScorer, load_scorer
from schema_head.model.head import HeadSizes
from schema_head.model.runtime import free_memory, tune_process

CHECKPOINT = Path(__file__).parent.parent / "tests" / "fixtures" / "checkpoint"  # For its tokenizer and settings.
# Layers, width, feed-forward width and the tapped layer.
SIZES = {"3B": (26, 3072, 9216, 19), "8B": (34, 4096, 14336, 25)}
BULK_REQUESTS, BATCH_REQUESTS = 256, 64


def load_large(folder: Path) -> HeadScorer:
    """The bundled head, adapter and template, on a random backbone."""
    sizes: dict[str, Any] = {"d_model": 1024, "d_ff": 2816, "d_kv": 64, "num_heads": 16, "num_layers": 24}
    with torch.device("cuda"):
        T5EncoderModel(T5Config(**sizes, feed_forward_proj="gated-gelu")).save_pretrained(folder)
    shutil.copy(CHECKPOINT / "tokenizer.json", folder)
    return load_scorer(folder, model="large", device="cuda", max_concurrency=BATCH_REQUESTS)[0]


def load_published(size: str, folder: Path) -> HeadScorer:
    layers, width, inner, tap = SIZES[size]
    config = json.loads((CHECKPOINT / "config.json").read_bytes())["text_config"]
    config["rope_parameters"] |= {"factor": 16.0, "original_max_position_embeddings": 16384}
    config |= {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner, "vocab_size": 131072}
    config |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144}
    head = workloads.write_random_head(HeadSizes(), width, ["final", tap], folder)
    return load_scorer(None, head, tiny=config, tokenizer=CHECKPOINT, device="cuda", max_concurrency=BATCH_REQUESTS)[0]


def rows(size: str, scorer: HeadScorer) -> Iterator[Row]:
    short, long = (workloads.sized(scorer, tokens, workloads.COLOUR) for tokens in (280, 1100))
    bodies: dict[str, Json] = {
        "280 tokens": short,
        "280 tokens, K = 8": short | {"options": {"permutations": 8}},
        "1,100 tokens, K = 8": long | {"options": {"permutations": 8}},
    }
    for name, body in bodies.items():
        calls = partial(scorer.score, body), partial(score_plain, scorer, body)
        gap = largest_gap(*(call() for call in calls))
        yield faster(f"{size}, {name} (answers within {gap:.3f})", "the plain path", *medians(calls, 15))

    unseen = [workloads.sized(scorer, tokens, workloads.COLOUR) for tokens in range(281, 296)]
    first, again = medians([lambda: scorer.score(unseen.pop()), partial(scorer.score, short)], len(unseen))
    yield Row(
        f"{size}, a length that is new",
        duration(first),
        f"A known one: {duration(again)}",
        f"{first / again:.2f}x the time",
    )

    bulk = workloads.mixed(scorer, BULK_REQUESTS, 200, 1000, workloads.COLOUR)
    tokens = sum(response["usage"]["input_tokens"] for response in scorer.score_many(bulk))
    square = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    products = 200

    def multiply() -> None:
        for _ in range(products):
            torch.mm(square, square)
        torch.cuda.synchronize()

    ours, best = medians([partial(scorer.score_many, bulk), multiply], 3)
    weights = sum(p.numel() for layer in workloads.network(scorer).shared.backbone.stack for p in layer.parameters())
    useful, peak = 2 * weights * tokens / ours, 2 * products * 8192**3 / best
    against = f"a large product: {peak / 1e12:.0f} TFLOP/s"
    yield Row(
        f"{size}, bulk, 200 to 1,000 tokens", f"{tokens / ours:,.0f} tokens/s", against, f"{useful / peak:.0%} of it"
    )


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    tune_process()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for size in sys.argv[1:] or ["large", *SIZES]:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(size, load_large(Path(folder)) if size == "large" else load_published(size, Path(folder))):
                print(row, flush=True)
        free_memory()


if __name__ == "__main__":
    main()
