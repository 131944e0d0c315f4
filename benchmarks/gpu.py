"""Latency and throughput on CUDA, with random weights at the sizes of the published checkpoints. It downloads nothing.

python -m benchmarks.gpu [3B] [8B]
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from benchmarks import workloads
from benchmarks.timing import Json, Row, faster, largest_gap, medians
from schema_head import HeadScorer, load_scorer
from schema_head.model.head import HeadSizes
from schema_head.model.runtime import free_memory, tune_process

CHECKPOINT = Path(__file__).parent.parent / "tests" / "fixtures" / "checkpoint"  # For its tokenizer and settings.
# Layers, width, feed-forward width and the tapped layer.
SIZES = {"3B": (26, 3072, 9216, 19), "8B": (34, 4096, 14336, 25)}
BULK_REQUESTS, BATCH_REQUESTS = 256, 64


def load(size: str) -> HeadScorer:
    layers, width, inner, tap = SIZES[size]
    config = json.loads((CHECKPOINT / "config.json").read_bytes())["text_config"]
    config["rope_parameters"] |= {"factor": 16.0, "original_max_position_embeddings": 16384}
    config |= {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": inner, "vocab_size": 131072}
    config |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 262144}
    with tempfile.TemporaryDirectory() as folder:
        head = workloads.write_random_head(HeadSizes(), width, ["final", tap], Path(folder))
        return load_scorer(
            None, head, tiny=config, tokenizer=CHECKPOINT, device="cuda", max_concurrency=BATCH_REQUESTS
        )[0]


def rows(size: str, scorer: HeadScorer) -> Iterator[Row]:
    short, long = (workloads.sized(scorer, tokens, workloads.COLOUR) for tokens in (280, 1100))
    bodies: dict[str, Json] = {
        "280 tokens": short,
        "280 tokens, K = 8": short | {"options": {"permutations": 8}},
        "1,100 tokens, K = 8": long | {"options": {"permutations": 8}},
    }
    for name, body in bodies.items():
        calls = partial(scorer.score, body), partial(workloads.plain, scorer, body)
        gap = largest_gap(*(call() for call in calls))
        yield faster(f"{size}, {name} (answers within {gap:.3f})", "the plain path", *medians(calls, 15))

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
    for size in sys.argv[1:] or SIZES:
        for row in rows(size, load(size)):
            print(row, flush=True)
        free_memory()


if __name__ == "__main__":
    main()
