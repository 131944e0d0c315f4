"""A language model's questions on a shared state, against one question and against transformers."""

from collections.abc import Iterator
from functools import partial

import torch
from transformers import AutoModelForCausalLM

from benchmarks import workloads
from benchmarks.engine import SMOL
from benchmarks.plain import score_plain
from benchmarks.timing import Row, check_equal, duration, faster, medians
from schema_head import HeadScorer, load_scorer
from schema_head.model.hub import locate


@torch.inference_mode()
def language(_: HeadScorer) -> Iterator[Row]:
    scorer, _info = load_scorer(model=SMOL, device="cpu")
    stock = AutoModelForCausalLM.from_pretrained(locate(SMOL), dtype=torch.float32)
    body = {"state": workloads.state(scorer, 1000), "questions": workloads.opinions(8)}
    check_equal(scorer.score(body), score_plain(scorer, body))
    rows = [torch.tensor([prompt.ids]) for prompt in scorer.plan(body).encoded.prompts]

    def each_alone() -> None:
        for ids in rows:
            stock(ids, logits_to_keep=1, use_cache=False)

    single = partial(scorer.score, body | {"questions": workloads.opinions(1)})
    ours, one, theirs = medians([partial(scorer.score, body), single, each_alone], 3)
    work = "SmolLM2-135M-Instruct, untrained: 8 questions on 1,000 tokens"
    yield faster(work, "A transformers call for each", ours, theirs)
    yield Row("The same", duration(ours), f"1 question: {duration(one)}", f"{ours / one:.2f}x the time")
