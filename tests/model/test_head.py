import torch

from schema_head.model import nodes
from schema_head.model.head import HeadSizes, SchemaHead
from tests.support import QUESTIONS, assert_same, choice, request


def test_the_published_8b_size():
    with torch.device("meta"):
        head = SchemaHead(HeadSizes(), 4096, ["final", 25])
    assert sum(parameter.numel() for parameter in head.parameters()) == 70_564_615


def test_unlike_prompts_go_in_buckets_of_their_own(scorer, monkeypatch):
    body = request(questions={"big": choice(255), **QUESTIONS}, permutations=2)
    indexed = nodes.index_nodes(scorer.plan(body).encoded.prompts, torch.device("cpu"))
    assert [tuple(bucket.keys.shape) for bucket in indexed.to_nodes] == [(4, 4), (1, 256)]
    assert len(indexed.to_memory) == 1
    bucketed = scorer.score(body)
    monkeypatch.setattr(nodes, "FREE_PAIRS", nodes.MAX_PAIRS)
    assert_same(scorer.score(body), bucketed)
