import pytest

from schema_head.model.backbones import t5
from schema_head.protocol.errors import SetupError
from schema_head.scoring.loading import load
from schema_head.scoring.settings import Settings
from tests.scoring.test_scorer import LONG
from tests.support import CHECKPOINT, QUESTIONS, SMALL_TEMPLATE, assert_same, choice, request, write_model


def caching(*folders, tokens=4096):
    return load(Settings(model=folders, device="cpu", cache_tokens=tokens))


def hits(scorer, state, **more):
    return scorer.score(request(state) | more)["metadata"]["cached_tokens"]


def state_tokens(scorer, state):
    return len(scorer.plan(request(state)).encoded.prompts[0].state[0])


def test_another_question_on_the_same_state_reads_only_the_question(scorer, tiny_folder):
    kept, body = caching(tiny_folder), request(LONG, {"q": choice(9)}, permutations=2)
    assert hits(kept, LONG) == 0
    embedded = []
    table = kept.models[0].predictor.shared.backbone.module.encoder.embed_tokens
    table.register_forward_hook(lambda _, inputs, __: embedded.append(len(inputs[0])))
    response = kept.score(body)
    assert_same(response, scorer.score(body))
    assert response["metadata"]["cached_tokens"] == state_tokens(scorer, LONG)
    assert 0 <= sum(embedded) - (response["usage"]["input_tokens"] - state_tokens(scorer, LONG)) < t5.MOST_FILLER


def test_each_request_of_a_batch_counts_its_own_hits(scorer, tiny_folder):
    kept = caching(tiny_folder)
    hits(kept, "The box.")
    bodies = [request(state, {"q": QUESTIONS["urgent"]}) for state in ("The box.", "The item.", "The item.")]
    responses = kept.score_many(bodies)
    assert [r["metadata"]["cached_tokens"] for r in responses] == [state_tokens(scorer, "The box."), 0, 0]
    for response, body in zip(responses, bodies, strict=True):
        assert_same(response, scorer.score(body))


def test_the_least_recently_used_state_goes_first(scorer, tiny_folder):
    kept = caching(tiny_folder, tokens=2 * state_tokens(scorer, "a"))
    assert [bool(hits(kept, state)) for state in "abacab"] == [False, False, True, False, True, False]


def test_of_a_state_larger_than_the_cache_the_start_is_kept(scorer, tiny_folder):
    kept = caching(tiny_folder, tokens=100)
    hits(kept, LONG)
    assert 50 < hits(kept, LONG) <= 100
    assert_same(kept.score(request(LONG)), scorer.score(request(LONG)))


@pytest.mark.parametrize("other", [LONG, LONG[::-1]])
def test_a_request_in_anothers_pause_keeps_both_answers_and_the_bound(scorer, tiny_folder, other):
    kept, inner = caching(tiny_folder, tokens=100), []
    plan = kept.plan(request(LONG))
    outer = kept.respond(plan, kept.run([plan], pause=lambda: inner.append(kept.score(request(other)))))
    assert_same(outer, scorer.score(request(LONG)))
    assert_same(inner[-1], scorer.score(request(other)))
    assert 50 < hits(kept, LONG) <= 100


def test_a_state_that_saw_its_question_is_not_kept(t5_snapshot, tmp_path):
    template = SMALL_TEMPLATE.model_copy(update={"layout": "paired", "max_paired_tokens": 48, "options_apart": True})
    kept = caching(write_model(tmp_path / "m", t5_snapshot, template=template))
    assert [bool(hits(kept, state)) for state in ("a", "a", LONG, LONG)] == [False, False, False, True]


def test_models_on_one_backbone_do_not_share_states(tiny_folder, t5_snapshot, tmp_path):
    kept = caching(tiny_folder, write_model(tmp_path / "other", t5_snapshot, seed=1))
    assert [bool(hits(kept, "a", model=name)) for name in ("tiny", "other", "tiny")] == [False, False, True]


def test_the_server_says_whether_it_caches(make_client, scorer, tiny_folder):
    clients = make_client(scorer), make_client(caching(tiny_folder))
    assert [client.get("/server_info").json()["disable_radix_cache"] for client in clients] == [True, False]


def test_a_model_that_cannot_use_it_is_refused():
    with pytest.raises(SetupError, match="--cache-tokens needs"):
        caching(CHECKPOINT)
