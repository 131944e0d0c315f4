"""The layouts and wording of older model folders. tests/test_stored_formats.py has their stored answers."""

import json
import shutil

import pytest

from benchmarks.plain import score_plain
from schema_head import load_scorer
from schema_head.model.folder import read_manifest
from schema_head.model.legacy.branched import UNPAIRED, BranchedEncoder
from schema_head.model.legacy.prose import first_prose
from schema_head.protocol import SetupError, parse_request
from schema_head.render.blocks import distinct_blocks
from schema_head.training.recipe import read_recipe
from tests.model.test_backbones import snapshots  # noqa: F401
from tests.render.test_paired import BACKEND, END, encode, encoder
from tests.render.test_prose import MORE_KEYS
from tests.scoring.test_scorer import BODIES
from tests.support import FIXTURES, LISTED_TEMPLATE, ROOT, assert_differ, assert_same, request, write_model
from tests.training.test_continued import train

BRANCHED = LISTED_TEMPLATE.model_copy(update={"layout": "branched"})
PAIRED_IF_SHORT = LISTED_TEMPLATE.model_copy(update={"max_paired_tokens": 60, "version": 1})


def encode_old(body, template=BRANCHED):
    return encoder(template, BranchedEncoder).encode(parse_request(body))


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ({"step_2": "b", "step_10": "c"}, "step 10: c. step 2: b."),
        (MORE_KEYS, "content: Hi. id: 7. name: Ann. refusal: null. role: user."),
        ({"b": "Why?", "x": {"y": [1, True]}, "z": []}, "b: Why? x: (y: [1; true].). z: []."),
        ([{"role": "user", "content": "Hi"}, {"content": ["Yes?"], "role": "agent"}], "user: Hi. agent: [Yes?]."),
        (["a", {"b": 1.5}], "a; (b: 1.5.)"),
        (None, ""),
    ],
)
def test_the_first_wording_never_changes(value, written):
    assert first_prose(value) == written


def test_a_pooled_model_keeps_the_first_wording(tmp_path):
    path = shutil.copytree(FIXTURES / "format-4" / "model", tmp_path / "m") / "model.json"
    manifest = json.loads(path.read_text())
    del manifest["template"]["version"]
    path.write_text(json.dumps(manifest))
    old, new = (
        load_scorer(FIXTURES / "format-1" / "backbone", model=model, device="cpu")[0]
        for model in (path.parent, FIXTURES / "format-4" / "model")
    )
    assert_same(old.score({"state": MORE_KEYS}), new.score({"state": first_prose(MORE_KEYS)}))
    assert_differ(old.score({"state": MORE_KEYS}), new.score({"state": MORE_KEYS}))


def test_the_state_and_equal_rotations_are_computed_once():
    encoded = encode_old(request("Late.", permutations=16))
    blocks = distinct_blocks(encoded.prompts)
    assert len(blocks) == 1 + 3 + 2 + 1
    assert encoded.input_tokens == sum(len(block.ids) for block in blocks)


def test_windows_keep_every_token_and_end_with_sentences():
    state = "The box is red. " * 30
    *windows, child = encode_old(request(state)).prompts[0].blocks
    assert [token for window in windows for token in window.ids[:-1]] == BACKEND.encode(state.strip()).ids[:-1]
    assert {window.ids[-2:] for window in windows} == {(BACKEND.token_to_id("."), END)}
    assert max(len(window.ids) for window in windows) <= 48 + 1
    assert (child.parents, child.start) == (tuple(windows), windows[-1].stop)


@pytest.mark.parametrize(("words", "like", "warnings"), [(60, encode, ()), (61, encode_old, (UNPAIRED.format(60),))])
def test_a_state_too_long_to_pair_is_branched_with_a_warning(words, like, warnings):
    own, other = encode_old(body := request("the " * words), PAIRED_IF_SHORT), like(body)
    assert own.warnings == warnings
    assert [(block.ids, block.start) for block in distinct_blocks(own.prompts)] == [
        (block.ids, block.start) for block in distinct_blocks(other.prompts)
    ]


@pytest.mark.parametrize(
    ("name", "changes"), [("t5", {}), ("t5", {"options_apart": True}), ("qwen3", {"window_tokens": 8192})]
)
def test_it_agrees_with_the_plain_path(name, changes, snapshots, tmp_path):  # noqa: F811
    folder = write_model(tmp_path / "m", snapshots(name), template=BRANCHED.model_copy(update=changes), targets=())
    scorer, _ = load_scorer(model=folder, device="cpu")
    for response, body in zip(scorer.score_many(BODIES.values()), BODIES.values(), strict=True):
        assert_same(response, score_plain(scorer, body))


@pytest.mark.parametrize(("name", "window"), [("bert", 8192), ("gemma3", 8192), ("llama", 48)])
def test_a_backbone_that_cannot_branch_is_refused(name, window, snapshots, tmp_path):  # noqa: F811
    template = BRANCHED.model_copy(update={"window_tokens": window})
    with pytest.raises(SetupError, match="branched layout"):
        load_scorer(model=write_model(tmp_path / "m", snapshots(name), template=template, targets=()))


@pytest.mark.parametrize(
    ("recipe", "old", "new", "cause"),
    [
        ("base", "passage_tokens = 512", "", "passage_tokens beside any max_paired_tokens"),
        (
            "base",
            'layout = "paired"\nmax_paired_tokens = 1024\npassage_tokens = 512',
            'layout = "branched"',
            '"paired"',
        ),
        ("labels", "version = 2", "version = 1", "Leave out its version"),
        ("labels", "[linear]", "[head]\nd = 64\n[linear]", r"Delete \[head\]"),
    ],
)
def test_a_recipe_for_an_old_kind_of_model_says_what_to_change(recipe, old, new, cause, tmp_path):
    (path := tmp_path / "r.toml").write_text((ROOT / "configs" / f"{recipe}.toml").read_text().replace(old, new))
    with pytest.raises(SetupError, match=cause):
        read_recipe(path)


def test_a_recipe_without_a_version_has_the_latest(tmp_path):
    (path := tmp_path / "r.toml").write_text((ROOT / "configs" / "base.toml").read_text().replace("version = 2", ""))
    assert read_recipe(path) == read_recipe(ROOT / "configs" / "base.toml")


def test_an_old_paired_model_is_continued_in_todays_template_and_a_branched_one_is_refused(t5_snapshot, tmp_path):
    with pytest.raises(SystemExit, match="no longer trained"):
        train(tmp_path, write_model(tmp_path / "branched", t5_snapshot, template=BRANCHED), name="refused")
    output = train(tmp_path, write_model(tmp_path / "start", t5_snapshot, template=PAIRED_IF_SHORT), numbers=range(20))
    template = read_manifest(output).template
    assert (template.version, template.max_paired_tokens, template.passage_tokens) == (2, 60, 48)
    assert load_scorer(model=output)[0].score(request("the " * 200))["metadata"]["x_warnings"] == []
