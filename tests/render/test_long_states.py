"""Which passages a question is read with, and where they came from."""

from functools import partial, reduce
from operator import getitem

import pytest

from schema_head.protocol import RequestError, parse_request
from schema_head.render.passages import MOST_TOKENS, split
from schema_head.render.placing import LEFT_OUT
from tests.render.test_paired import encode, encoder, text
from tests.support import SMALL_TEMPLATE, request

# The tiny vocabulary has a token for each letter, so these share nothing with the questions but what is meant.
FILLER = [f"Moon {n:03} on moon on moon on moon." for n in range(60)]
NEEDLES = {"k": "Moon on moon kkk on moon on moon.", "w": "Moon on moon www on moon on moon."}
ASK = {key: {"type": "noul", "instructions": key} for key in NEEDLES}


def read(state, questions=ASK, **options):
    encoded = encode(request(state, questions, **options), SMALL_TEMPLATE)
    return [text(prompt, prompt.state[0]).removesuffix("</s>") for prompt in encoded.prompts], encoded


skim = partial(read, read_all=False)


def buried(k=20, w=40):
    return " ".join([*FILLER[:k], NEEDLES["k"], *FILLER[k:w], NEEDLES["w"], *FILLER[w:]])


@pytest.mark.parametrize("place", [0, 10, 30])
def test_each_question_gets_its_own_passages_in_order_with_both_ends(place):
    (first, second), encoded = skim(buried(place))
    assert (NEEDLES["k"] in first, NEEDLES["w"] in first, NEEDLES["w"] in second) == (True, False, True)
    assert first.endswith(FILLER[-1])
    assert second.startswith(FILLER[0] if place else NEEDLES["k"])
    numbers = [word for word in first.split() if word.isdigit()]
    assert numbers == sorted(numbers)
    assert encoded.warnings == (LEFT_OUT.format(SMALL_TEMPLATE.max_paired_tokens),)


def test_options_find_passages_too():
    (only,), _ = skim(buried(), {"q": {"type": "choice", "criteria": {"k": None, "w": None}}})
    assert all(needle in only for needle in NEEDLES.values())


def test_other_questions_do_not_change_what_one_reads():
    assert skim(buried())[0][:1] == skim(buried(), {"k": ASK["k"]})[0]


def test_the_default_reads_each_sentence_once_and_the_short_fields_every_time():
    windows, encoded = read({"answer": "kk", "context": buried()}, {"q": {"type": "noul"}})
    assert (encoded.warnings, encoded.readings) == ((), (len(windows),))
    assert NEEDLES["k"] in windows[0]  # The answer finds it, as the question says nothing.
    assert all(window.startswith("context: ") and window.endswith(" answer: kk.") for window in windows)
    assert [" ".join(windows).count(sentence) for sentence in FILLER] == [1] * len(FILLER)


def test_few_windows_get_samples_that_share_no_passage():
    texts, encoded = read(" ".join(FILLER[:30]), {"k": ASK["k"]})
    windows, samples = texts[:-3], texts[-3:]
    assert [prompt.sample for prompt in encoded.prompts] == [False] * len(windows) + [True] * 3
    assert [" ".join(windows).count(sentence) for sentence in FILLER[:30]] == [1] * 30
    assert all(samples)
    assert max(" ".join(samples).count(sentence) for sentence in FILLER) == 1


def test_a_state_that_fits_is_read_whole_with_its_short_fields_last():
    context = " ".join(FILLER[:12])
    (only,), encoded = read({"answer": "kk", "context": context}, {"q": {"type": "noul"}})
    assert (only, encoded.warnings) == (f"context: {context} answer: kk.", ())


@pytest.mark.parametrize("written", ["turns", "lines"])
def test_a_passage_keeps_its_speaker_and_the_latest_turn_is_read(written):
    turns = [("agent", " ".join(FILLER[:20])), ("boss", buried()), ("agent", " ".join(FILLER[:20])), ("boss", "Done.")]
    state = [{"role": role, "content": said, "id": None} for role, said in turns]
    (only,), _ = skim(state if written == "turns" else "\n".join(map(": ".join, turns)), {"k": ASK["k"]})
    before = only[: only.index(NEEDLES["k"])]
    assert before.rfind("boss:") > before.rfind("agent:") == 0
    assert only.endswith("boss: Done.")


def test_a_small_object_in_a_long_list_stays_whole():
    state = [{"n": n, "on": "kkk" if n == 31 else "moon"} for n in range(100)]
    assert "n: 31. on: kkk." in read(state, {"k": ASK["k"]})[0][0]


@pytest.mark.parametrize(
    "state",
    [
        "Año {1} < 2 👍.\r\n\r\n" * 40,
        "x" * 1000,
        "是" * 300,
        {"a": {"b": ["cafe\u0301 " * 60, "  "]}, "k" * 200: " ".join(FILLER)},
        [{"role": "user", "content": [{"type": "text", "text": " ".join(FILLER)}]}],
    ],
    ids=["rewritten", "no spaces", "no letters", "nested", "parts"],
)
def test_passages_tile_the_users_own_strings(state):
    def letters(part):
        return tuple(map(ord, part))

    found = {}
    for passage in split(state, letters):
        assert len(passage.ids) <= MOST_TOKENS
        if passage.span is not None:
            own = reduce(getitem, passage.path, state)[passage.span.start : passage.span.stop]
            assert own.startswith("".join(map(chr, passage.ids)).removesuffix("."))
            found[passage.path] = found.get(passage.path, "") + own
    assert found
    assert all(whole.rstrip() == reduce(getitem, path, state).rstrip() for path, whole in found.items())


@pytest.mark.parametrize(
    "state",
    [
        "x" * 3000,
        "是" * 500,
        [0] * 1000,
        [10**500] * 2,
        {"k" * 900: [1] * 300},
        {str(n): n for n in range(300)},
        " \n" * 9000 + "b " * 900,
    ],
    ids=range(7),
)
def test_odd_states_stay_near_the_room(state):
    for options in ({}, {"read_all": False}):
        _, encoded = read(state, **options)
        assert 0 < max(len(prompt.ids) for prompt in encoded.prompts) < 750


def test_the_work_limit_counts_every_reading():
    assert (
        encoder(SMALL_TEMPLATE).encode(parse_request(request(buried(), ASK, read_all=False)), 1000).input_tokens < 1000
    )
    with pytest.raises(RequestError, match=r"limit is 1000.*options\.read_all to false"):
        encoder(SMALL_TEMPLATE).encode(parse_request(request(buried(), ASK)), 1000)


def test_a_padded_value_is_not_read_again_at_each_level_of_its_nesting():
    padded, sizes = "Late." + " " * 20_000 + "Box.", []
    passages = split(
        reduce(lambda inner, _: {"a": inner}, range(30), padded), lambda part: sizes.append(len(part)) or (1,)
    )
    assert (passages[0].span.start, passages[-1].span.stop) == (0, len(padded))
    assert sum(sizes) < 2 * len(padded)
