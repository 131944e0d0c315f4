"""A state that does not see its questions in the lowest layers, and so runs through them once."""

import pytest
import torch

from benchmarks.plain import score_plain
from schema_head import load_scorer
from schema_head.model.backbones.loading import load_backbone
from schema_head.model.backbones.t5 import T5Backbone
from schema_head.model.folder import read_manifest
from schema_head.model.int8 import has_int8
from schema_head.protocol import SetupError
from schema_head.render.blocks import Block, Stem
from schema_head.training.features import Extractor
from tests.model.test_backbones import snapshots  # noqa: F401
from tests.scoring.test_scorer import BODIES, LONG
from tests.support import (
    CHECKPOINT,
    LISTED_TEMPLATE,
    QUESTIONS,
    SMALL_TEMPLATE,
    assert_differ,
    assert_same,
    choice,
    request,
    write_model,
)
from tests.training.test_continued import train
from tests.training.test_run import record

STATE = LONG[:500]


def sharing(path, snapshot, layers, template=SMALL_TEMPLATE, **more):
    return write_model(path / "m", snapshot, template=template.model_copy(update={"shared_layers": layers}), **more)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, t5_snapshot):
    return sharing(tmp_path_factory.mktemp("shared"), t5_snapshot, 2)


@pytest.fixture(scope="module")
def shared(folder):
    return load_scorer(model=folder, device="cpu")[0]


# The head taps layer 1, which is above one shared layer and among two.
@pytest.mark.parametrize(("layers", "template"), [(1, SMALL_TEMPLATE), (2, SMALL_TEMPLATE), (2, LISTED_TEMPLATE)])
def test_it_agrees_with_the_plain_path(layers, template, t5_snapshot, tmp_path):
    scorer, _ = load_scorer(model=sharing(tmp_path, t5_snapshot, layers, template), device="cpu")
    for response, body in zip(scorer.score_many(BODIES.values()), BODIES.values(), strict=True):
        assert_same(response, score_plain(scorer, body))


def test_it_is_another_model_even_for_one_question(shared, scorer):
    own, whole = (one.score(request(questions={"q": QUESTIONS["urgent"]})) for one in (shared, scorer))
    assert_differ(own, whole)
    assert own["metadata"]["x_fingerprint"] != whole["metadata"]["x_fingerprint"]


def test_a_short_state_sees_its_question_in_every_layer(shared, scorer, t5_snapshot, tmp_path):
    short, long = request(STATE[:40]), request(STATE)
    least = len(shared.plan(long).encoded.prompts[0].state[0])
    template = SMALL_TEMPLATE.model_copy(update={"shared_from_tokens": least})
    both, _ = load_scorer(model=sharing(tmp_path, t5_snapshot, 2, template), device="cpu")
    first, second = both.score_many([short, long])
    assert_same(first, scorer.score(short))
    assert_differ(first, shared.score(short))
    assert_same(second, shared.score(long))


def test_the_state_goes_through_the_lowest_layers_once(shared, scorer, monkeypatch):
    rows, run_layer = [], T5Backbone.run_layer
    monkeypatch.setattr("schema_head.model.packing.MOST_FILLER", 1)
    monkeypatch.setattr(T5Backbone, "run_layer", lambda *given: rows.append(len(given[2])) or run_layer(*given))
    tokens = shared.score(body := request(STATE))["usage"]["input_tokens"]
    state = len(shared.plan(body).encoded.prompts[0].state[0])
    assert rows == [tokens - 2 * state, tokens - 2 * state, tokens]
    assert shared.plan(body).effort / scorer.plan(body).effort == pytest.approx(sum(rows) / 3 / tokens, abs=0.03)


@pytest.mark.parametrize("dtype", ["float32", *["int8"] * has_int8(torch.device("cpu"))])
def test_other_questions_and_requests_move_nothing(folder, dtype):
    scorer, _ = load_scorer(model=folder, device="cpu", dtype=dtype)
    bodies = [request(STATE, {"extra": choice(9), **QUESTIONS}, permutations=2), request(STATE), request()]
    together = scorer.respond(first := scorer.plan(bodies[0]), scorer.run([*map(scorer.plan, bodies[1:]), first]))
    for key, question in QUESTIONS.items():
        alone = scorer.score(request(STATE, {key: question}, permutations=2))
        assert_same(alone, {"answers": {key: together.wire()["answers"][key]}})


def test_its_gradient_is_the_sum_of_each_questions_alone(t5_snapshot):
    backbone = load_backbone(t5_snapshot, torch.device("cpu"), torch.float32)
    stem = Stem(tuple(range(30, 70)), 2, 2 / 3)
    blocks = [Block((*stem.ids, *range(first, first + 9)), stem=stem) for first in (80, 100)]
    weight = next(p for p in backbone.stack[0].parameters() if p.dim() == 2).requires_grad_()

    def gradient(extract, own):
        return torch.autograd.grad(extract.blocks(own).sin().sum(), weight)[0]

    extract = Extractor(backbone, ["final", 1], bfloat16=False)
    expected = sum(gradient(extract, [block]) for block in blocks)
    torch.testing.assert_close(gradient(extract, blocks), expected, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(gradient(extract.checkpointed(), blocks), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("name", "layers", "cause"), [("t5", 3, "must be under 3"), ("llama", 1, "need a T5 encoder")])
def test_what_the_backbone_cannot_share_is_refused(name, layers, cause, snapshots, tmp_path):  # noqa: F811
    with pytest.raises(SetupError, match=cause):
        load_scorer(model=sharing(tmp_path, snapshots(name), layers, LISTED_TEMPLATE, targets=()))


def test_a_model_is_continued_with_shared_layers(tiny_folder, tmp_path):
    output = train(tmp_path, tiny_folder, keys="template = { shared_layers = 2 }\n")
    assert read_manifest(output).template.shared_layers == 2
    scorer, _ = load_scorer(model=output)
    assert [scorer.score(record(n))["answers"]["which"]["choice"] for n in (100, 101)] == ["aaa", "ooo"]
    with pytest.raises(SystemExit, match=r"\[template\] needs the paired layout"):
        train(tmp_path, CHECKPOINT, keys="template = { shared_layers = 2 }\n", name="published")
