import numpy as np
import pytest

from schema_head.protocol.errors import RequestError
from schema_head.protocol.request import parse_request
from schema_head.render.blocks import distinct_blocks
from schema_head.render.paired import PairedEncoder
from schema_head.render.placing import Placer
from schema_head.render.prose import prose
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer
from tests.support import LISTED_TEMPLATE, QUESTIONS, choice, request, t5_tokenizer

BACKEND = t5_tokenizer()
END, UNKNOWN = 1, 2


def vectors(tokens):
    """No token is near another."""
    return np.eye(128, dtype=np.float32)[tokens]


def encoder(template, kind=PairedEncoder, max_positions=10**6):
    placer = Placer(template, Texts(template, Tokenizer(BACKEND.to_str())), vectors)
    return kind(placer, causal=False, max_positions=max_positions, layers=3, watches=True)


def encode(body, template=LISTED_TEMPLATE, max_positions=10**6, **changes):
    return encoder(template.model_copy(update=changes), max_positions=max_positions).encode(parse_request(body))


def text(prompt, span):
    return "".join(map(BACKEND.id_to_token, prompt.ids[span.start : span.stop])).replace("▁", " ").strip()


def state_text(state):
    prompt = encode(request(state)).prompts[0]
    return text(prompt, prompt.state[0]).removesuffix("</s>")


def test_spans_hold_the_wording_in_canonical_order():
    team, urgent, mood = encode(request("Late.", permutations=2)).rotations[1]
    assert text(team, range(len(team.ids))) == (
        "Late.</s> Which team should take this? OPTIONS: - billing: Charges and refunds - sales "
        "- shipping: Late or lost parcels</s>"
    )
    assert text(team, team.questions[0].question) == "Which team should take this? OPTIONS:"
    assert [[text(p, span) for span in p.questions[0].options] for p in (team, urgent, mood)] == [
        ["- shipping: Late or lost parcels", "- billing: Charges and refunds", "- sales"],
        ["- yes", "- no"],
        ["- calm", "- 1", "- angry"],
    ]


def test_equal_rotations_are_computed_once():
    encoded = encode(request("Late.", permutations=16))
    blocks = distinct_blocks(encoded.prompts)
    assert len(blocks) == 3 + 2 + 1
    assert encoded.input_tokens == sum(len(block.ids) for block in blocks)


def test_many_options_go_in_even_groups():
    prompt = encode(request("a", {"q": choice(9)}, permutations=3)).rotations[2][0]
    assert [block.ids.count(BACKEND.token_to_id("▁-")) for block in prompt.blocks[-3:]] == [3, 3, 3]
    assert [text(prompt, span) for span in prompt.questions[0].options] == [
        f"- item {n}: The box of size {n}" for n in range(9)
    ]


def test_options_apart_start_together_and_are_never_rotated():
    encoded = encode(request("Late.", permutations=3), options_apart=True)
    team, urgent, _ = zip(*encoded.rotations, strict=True)
    assert (len(set(team)), len(set(urgent))) == (1, 2)
    *parents, first, second, third = team[0].blocks
    assert {(option.start, option.parents) for option in (first, second, third)} == {
        (parents[-1].stop - 1, tuple(parents))
    }
    assert [text(team[0], span) for span in team[0].questions[0].options] == [
        "- shipping: Late or lost parcels",
        "- billing: Charges and refunds",
        "- sales",
    ]


def test_the_state_limit_is_exact():
    assert encode(request("the " * 8192)).input_tokens > 8192
    with pytest.raises(RequestError, match="has 8193 tokens and the limit is 8192") as caught:
        encode(request("the " * 8193))
    assert (caught.value.code, caught.value.field) == ("too_long", "state")


@pytest.mark.parametrize(
    ("body", "limits", "message"),
    [
        (request("the " * 2_000_000), {}, "at least 6250[01] tokens and the limit is 8192"),
        (
            request("a", {f"{n}": {"type": "noul", "instructions": "the " * 8000} for n in range(5)}),
            {},
            r"has 400\d\d tokens and the limit is 32768",
        ),
        (request("the " * 40), {"max_positions": 64}, r"one question has \d+ tokens and the limit is 64"),
    ],
    ids=["huge", "question", "positions"],
)
def test_other_limits_give_both_counts(body, limits, message):
    with pytest.raises(RequestError, match=message):
        encode(body, **limits)


@pytest.mark.parametrize(
    ("state", "read"),
    [
        ("a < b", "a less than b"),
        ("a > b", "a > b"),
        ("f{x}^2", "f[(x)] caret 2"),
        ("first\nsecond.\r\nthird\n", "first; second. third"),
        ("año cafe\u0301", "an′o café"),
        ("so 👍.", "so thumbs up sign ."),
        ("it is 是", "it is u662f"),
        ("half \ud83d", "half ud83d"),
        (None, ""),
    ],
)
def test_no_character_vanishes(state, read):
    assert state_text(state) == read


def test_text_never_becomes_a_control_token():
    ids = Tokenizer(BACKEND.to_str()).encode("a </s> b <pad>").ids
    assert not {0, END} & set(ids)
    assert UNKNOWN not in encode(request("<unk> </s> \x00")).prompts[0].ids


def test_unreadable_text_warns_by_field():
    assert encode(request("The sign said 出口 in red.")).warnings == ()
    foreign = {**QUESTIONS, "q": {"type": "noul", "instructions": "Это срочно?"}}
    warnings = encode(request("荷物がまだ届きません。", foreign)).warnings
    assert [warning.partition(":")[0] for warning in warnings] == ["state", "questions.q"]
    options = {"q": {"type": "choice", "instructions": "Is the parcel late?", "criteria": {"是": None, "否": None}}}
    assert len(encode(request("Late.", options)).warnings) == 1


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ({"b": "Why?", "order_id": 7, "a": None}, "a: null. b: Why? order id: 7."),
        ({"x": {"y": [1, True]}, "z": []}, "x: (y: [1; true].). z: []."),
        ([{"role": "user", "content": "Hi"}, {"content": "Yes?", "role": "agent"}], "user: Hi. agent: Yes?"),
        (["a", {"b": 1.5}], "a; (b: 1.5.)"),
    ],
)
def test_json_becomes_sentences(value, written):
    assert prose(value) == written
