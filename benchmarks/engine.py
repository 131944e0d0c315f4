"""The engine against its own plain path, and against the machine's limit."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import nn

from benchmarks import workloads
from benchmarks.plain import score_plain
from benchmarks.timing import Json, Row, check_equal, duration, faster, medians
from schema_head import HeadScorer, load_scorer
from schema_head.model.head import HeadSizes
from schema_head.model.nodes import index_nodes
from schema_head.model.packing import pack_linears
from schema_head.render.blocks import distinct_blocks

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"


def _against_plain(scorer: HeadScorer, body: Json) -> list[float]:
    ours, theirs = scorer.score(body), []
    seconds = medians([partial(scorer.score, body), lambda: theirs.append(score_plain(scorer, body))], 3)
    check_equal(ours, theirs[0])
    return seconds


def rotations(_: HeadScorer) -> Iterator[Row]:
    sizes = HeadSizes(d=192, heads=4, ffn=512, ord_hidden=64)
    with tempfile.TemporaryDirectory() as folder:
        scorer, _info = load_scorer(
            SMOL, workloads.write_random_head(sizes, 576, ["final", 22], Path(folder)), device="cpu"
        )
    body = {"state": workloads.state(scorer, 1000), "questions": workloads.COLOUR, "options": {"permutations": 8}}
    work = "`schema-v1` on SmolLM2-135M: a 1,000-token state, 8 options, K = 8"
    yield faster(work, "The plain path", *_against_plain(scorer, body))


def questions(base: HeadScorer) -> Iterator[Row]:
    """Eight questions on one state, against one."""
    bodies = [{"state": workloads.state(base, 400), "questions": workloads.opinions(count)} for count in (8, 1)]
    check_equal(base.score(bodies[0]), score_plain(base, bodies[0]))
    eight, one = medians([partial(base.score, body) for body in bodies], 3)
    yield Row(
        "8 questions on 400 tokens", duration(eight), f"1 question: {duration(one)}", f"{eight / one:.2f}x the time"
    )


def length(base: HeadScorer) -> Iterator[Row]:
    """`large`, in its default type, on long states: the quick way, against reading all of them."""
    short = {"state": workloads.state(base, 800), "questions": workloads.COLOUR}
    check_equal(base.score(short), score_plain(base, short))
    large, _info = load_scorer(model="large", device="cpu")
    for count, tokens in ((1, 8000), (8, 4000)):
        body = {"state": workloads.varied(workloads.state(large, tokens)), "questions": workloads.opinions(count)}
        calls = [partial(large.score, body | {"options": {"read_all": whole}}) for whole in (False, True)]
        work = f"`large`, the quick way: {count} question{'s' * (count > 1)} on {tokens:,} tokens"
        yield faster(work, "Read whole", *medians(calls, 1))


def bulk(base: HeadScorer) -> Iterator[Row]:
    """Useful work is the backbone's linear layers, and attention between tokens that see each other."""
    bodies = workloads.mixed(base, 24, 60, 400, workloads.opinions(1))
    for body, response in zip(bodies, base.score_many(bodies), strict=True):
        check_equal(response, score_plain(base, body))
    config = workloads.network(base).backbone.config
    width, inner = config.d_model, config.d_ff
    useful = 0
    for block in distinct_blocks(prompt for body in bodies for prompt in base.plan(body).encoded.prompts):
        seen = sum(len(key.ids) for key in (*block.parents, block))
        useful += 2 * config.num_layers * len(block.ids) * width * (4 * width + 3 * inner + 2 * seen)

    products, flops = [], []
    for rows, inputs, outputs in ((512, width, inner), (2048, width, inner), (2048, inner, width), (2048, 2048, 2048)):
        x, repeats = torch.randn(rows, inputs), round(6e10 / (2 * rows * inputs * outputs))
        stock, packed = (nn.Sequential(nn.Linear(inputs, outputs, bias=False)).requires_grad_(False) for _ in range(2))
        pack_linears(packed)
        products += [partial(_repeat, partial(layer, x), repeats) for layer in (stock, packed)]
        flops += [2 * rows * inputs * outputs * repeats] * 2
    ours, *others = medians([partial(base.score_many, bodies), *products], 5)
    rate, best = useful / ours / 1e9, max(work / seconds for work, seconds in zip(flops, others, strict=True)) / 1e9
    against = f"The best of 8 matrix products: {best:.0f} GFLOP/s"
    yield Row("Bulk scoring, 60 to 400 tokens", f"{rate:.0f} useful GFLOP/s", against, f"{rate / best:.0%} of it")


def bfloat16(base: HeadScorer) -> Iterator[Row]:
    """Its answers are not the plain path's within the tolerance, but no batch-mate may move them by that much."""
    rounded, _ = load_scorer(model=base.models[0].spec.given, device="cpu", dtype="bfloat16")
    bodies = workloads.mixed(base, 24, 40, 400, workloads.opinions(1))
    for body, response in zip(bodies, rounded.score_many(bodies), strict=True):
        check_equal(response, rounded.score(body))
    calls = [partial(scorer.score_many, bodies) for scorer in (rounded, base)]
    yield faster("Bulk scoring with `--dtype bfloat16`", "float32", *medians(calls, 5))


def _repeat(call: Callable[[], object], times: int) -> None:
    for _ in range(times):
        call()


@torch.inference_mode()
def head(base: HeadScorer) -> Iterator[Row]:
    network = workloads.network(base)
    plans = [base.plan(body) for body in workloads.mixed(base, 64, 40, 60, workloads.opinions(1))]
    prompts = [prompt for plan in plans for prompt in plan.encoded.prompts]
    whole = network.prefill(prompts)
    parts = whole.split([len(prompt.ids) for prompt in prompts])

    def together() -> torch.Tensor:
        logits: torch.Tensor = network.head(whole, index_nodes(prompts, whole.device))
        return logits

    def apart() -> torch.Tensor:
        return torch.cat(
            [network.head(own, index_nodes([p], own.device)) for p, own in zip(prompts, parts, strict=True)]
        )

    torch.testing.assert_close(together(), apart(), atol=1e-4, rtol=1e-4)
    yield faster("The head alone, 64 requests of 40 to 60 tokens", "One at a time", *medians([together, apart], 15))
