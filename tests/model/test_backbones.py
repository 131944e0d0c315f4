"""Every kind of backbone, checked against transformers' own forward pass."""

import shutil

import pytest
import torch
import transformers

from benchmarks.plain import score_plain
from schema_head import RequestError, load_scorer
from schema_head.model import packing
from schema_head.model.backbones import causal
from schema_head.model.backbones.loading import load_backbone
from schema_head.model.backbones.tiles import TiledAttention
from schema_head.model.head_files import save_head
from schema_head.protocol.errors import SetupError
from schema_head.render.blocks import Block, Sharing, distinct_blocks
from schema_head.training.features import Extractor
from tests.support import (
    CHECKPOINT,
    LISTED_TEMPLATE,
    assert_differ,
    assert_same,
    choice,
    random_head,
    request,
    write_model,
)

SIZES = {
    "vocab_size": 1536,
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
}
IDS = {"pad_token_id": 11, "bos_token_id": 1, "eos_token_id": 2}
ENCODER = {**SIZES, **IDS, "intermediate_size": 48}
DECODER = {**ENCODER, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 4096}
BART = {
    "decoder_layers": 1,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
    "init_std": 0.2,
}

# Name: model type, configuration, and whether rotations share their prefix.
KINDS = {
    **{kind: (kind, DECODER, True) for kind in causal.SHARING_TYPES - {"gpt2", "mistral"}},
    "gpt2": ("gpt2", {**SIZES, **IDS}, True),
    "mistral": ("mistral", {**DECODER, "sliding_window": None}, True),
    "mistral-sliding": ("mistral", {**DECODER, "sliding_window": 16}, False),
    "qwen3-sliding": (
        "qwen3",
        {**DECODER, "use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1},
        False,
    ),
    "llama-dynamic": (
        "llama",
        {**DECODER, "rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
        False,
    ),
    "gemma2": ("gemma2", {**DECODER, "sliding_window": 16}, False),
    "gemma3": ("gemma3_text", {**DECODER, "sliding_window": 16}, False),
    "bloom": ("bloom", {**SIZES, **IDS}, False),
    "bert": ("bert", ENCODER, False),
    "roberta": ("roberta", ENCODER, False),
    "convbert": ("convbert", {**ENCODER, "embedding_size": 32}, False),
    "modernbert": ("modernbert", {**ENCODER, "local_attention": 16, "cls_token_id": 1, "sep_token_id": 2}, False),
    "bart": ("bart", {**SIZES, **IDS, **BART}, False),
    "t5": ("t5", {"vocab_size": 1536, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 3, "num_heads": 4}, False),
}
BODIES = [request(permutations=3), request("Short.", {"q": choice(5)}, permutations=2), request("A longer state. " * 9)]
ON_LINES = LISTED_TEMPLATE.model_copy(update={"separator": "\n"})


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    root = tmp_path_factory.mktemp("backbones")

    def snapshot(name):
        path = root / name
        if not path.exists():
            model_type, settings, _ = KINDS[name]
            torch.manual_seed(0)
            transformers.AutoModel.from_config(
                transformers.AutoConfig.for_model(model_type, **settings)
            ).save_pretrained(path)
            for file in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
                shutil.copy(CHECKPOINT / file, path)
            save_head(random_head(32, ["final", 1]), "schema-v1", path / "head")
        return path

    return snapshot


@pytest.mark.parametrize("name", sorted(KINDS))
def test_taps_are_the_stock_hidden_states(name, snapshots):
    stock = transformers.AutoModel.from_pretrained(snapshots(name))
    stock = stock.get_encoder() if stock.config.is_encoder_decoder else stock
    blocks = [Block(tuple(range(30, 330))), Block(tuple(range(400, 407)))]
    backbone = load_backbone(snapshots(name), torch.device("cpu"), torch.float32)
    with torch.no_grad():
        outputs = [stock(input_ids=torch.tensor([block.ids]), output_hidden_states=True) for block in blocks]
        expected = torch.cat([torch.stack([o.last_hidden_state[0], o.hidden_states[2][0]], dim=1) for o in outputs])
        torch.testing.assert_close(backbone.prefill(blocks, ["final", 1]), expected, atol=2e-4, rtol=1e-4)
    assert not [key for key in backbone.module.state_dict() if "decoder" in key or "lm_head" in key]


@pytest.mark.parametrize("name", sorted(KINDS))
def test_joint_batches_agree_with_the_plain_path(name, snapshots):
    scorer, _ = load_scorer(model=snapshots(name), device="cpu")
    plans = [scorer.plan(body) for body in BODIES]
    assert any(block.parents for block in distinct_blocks(plans[0].encoded.prompts)) == KINDS[name][2]
    logits = scorer.run(plans)
    for plan, body in zip(plans, BODIES, strict=True):
        assert_same(scorer.respond(plan, logits), score_plain(scorer, body))
    assert_differ(scorer.score(request("Yes.")), scorer.score(request("Never again.")))


@pytest.mark.parametrize(
    ("name", "opening"), [("llama", (1, 3)), ("gemma3", (1, 3)), ("bert", (1, 382)), ("bart", (1, 382))]
)
def test_only_causal_models_get_the_chat_template(name, opening, snapshots):
    scorer, _ = load_scorer(model=snapshots(name), device="cpu")
    assert scorer.plan(request()).encoded.prompts[0].ids[:2] == opening


@pytest.mark.parametrize("name", sorted(KINDS))
def test_packed_weights_change_no_answer(name, snapshots, monkeypatch):
    stock, _ = load_scorer(model=snapshots(name), device="cpu")
    monkeypatch.setattr(packing, "SMALLEST_WEIGHT", 0)
    assert_same(load_scorer(model=snapshots(name), device="cpu")[0].score(BODIES[0]), stock.score(BODIES[0]))


def test_children_beyond_one_row_take_further_passes(snapshots, monkeypatch):
    scorer, _ = load_scorer(model=snapshots("llama"), device="cpu")
    monkeypatch.setattr(causal, "ROW_TOKENS", 1)
    for response, body in zip(scorer.score_many(BODIES), BODIES, strict=True):
        assert_same(response, score_plain(scorer, body))


@torch.inference_mode()
def test_t5_attention_is_the_same_to_the_bit_beside_other_requests():
    """Or bfloat16 would round a request's sums differently from batch to batch."""
    torch.manual_seed(0)
    question = Block((0,) * 5)
    own = [question, Block((0,) * 3, question.stop, (question,))]
    blocks, bias = [Block((0,) * 7), *own, Block((0,) * 9)], torch.randn(4, 65)
    queries, keys, values = ({block: torch.randn(len(block.ids), 4, 16) for block in blocks} for _ in range(3))
    alone, together = (
        TiledAttention(batch, bias)(torch.cat([queries[block] for block in batch]), keys, values)
        for batch in (own, blocks)
    )
    assert torch.equal(alone, together[7:-9])


def test_t5_in_bfloat16_stays_near_float32(snapshots):
    state = Block(tuple(range(30, 90)))
    blocks = [state, Block(tuple(range(400, 420)), state.stop, (state,)), Block(tuple(range(500, 507)))]
    exact, rough = (
        load_backbone(snapshots("t5"), torch.device("cpu"), dtype).prefill(blocks, ["final"]).float()
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert (exact - rough).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("name", ["t5", "llama", "bert"])
def test_checkpointed_layers_keep_less_and_give_the_same_gradient(name, snapshots):
    backbone = load_backbone(snapshots(name), torch.device("cpu"), torch.float32)
    state = Block(tuple(range(30, 90)))
    child = Block(tuple(range(400, 420)), *(() if name == "bert" else (state.stop, (state,))))
    weight = next(p for p in backbone.stack[0].parameters() if p.dim() == 2).requires_grad_()

    def run(extract):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()) or t, lambda t: t):
            features = extract.blocks([state, child])
        return sum(kept), torch.autograd.grad(features.sin().sum(), weight)

    extract = Extractor(backbone, ["final", 1], bfloat16=False)
    whole, expected = run(extract)
    less, gradient = run(extract.checkpointed())
    assert less < whole / 3
    torch.testing.assert_close(gradient, expected, atol=1e-3, rtol=1e-3)


def test_cost_counts_padding(snapshots):
    backbone = load_backbone(snapshots("llama"), torch.device("cpu"), torch.float32)
    long, short = Block((20,) * 10), Block((20,) * 4)
    children = [Block((21,) * 3, 4, (short,)), Block((22,) * 3, 4, (short,))]
    assert backbone.sharing is Sharing.PREFIX
    assert backbone.cost([long, short, *children]) == 2 * 10 + 2 * 6


@pytest.mark.parametrize("name", ["qwen3", "bert", "gemma3", "t5"])
def test_the_paired_layout_on_other_backbones(name, snapshots, tmp_path):
    scorer, _ = load_scorer(
        model=write_model(tmp_path / "m", snapshots(name), template=ON_LINES, targets=()), device="cpu"
    )
    for response, body in zip(scorer.score_many(BODIES), BODIES, strict=True):
        assert_same(response, score_plain(scorer, body))


@pytest.mark.parametrize("changes", [{"options_apart": True}, {"max_paired_tokens": 800, "passage_tokens": 300}])
def test_a_layout_that_the_backbone_cannot_do_is_refused(changes, snapshots, tmp_path):
    name, template = "llama", ON_LINES.model_copy(update=changes)
    with pytest.raises(SetupError, match="need a T5 encoder"):
        load_scorer(model=write_model(tmp_path / "m", snapshots(name), template=template, targets=()))


@pytest.mark.parametrize(("name", "limit"), [("bert", 512), ("roberta", 500)])
def test_the_backbones_positions_limit_the_prompt(name, limit, snapshots):
    scorer, _ = load_scorer(model=snapshots(name), device="cpu")
    spare = limit - scorer.plan(request("a")).encoded.input_tokens
    assert scorer.score(request("a" + " the" * spare))["usage"]["input_tokens"] == limit
    with pytest.raises(RequestError, match=f"has {limit + 1} tokens and the limit is {limit}"):
        scorer.score(request("a" + " the" * (spare + 1)))
