"""JSON as sentences, and the warnings for what a model cannot read."""

import pytest
from tokenizers import AddedToken

from schema_head.render.legibility import unreadable
from schema_head.render.prose import prose
from schema_head.render.tokens import Tokenizer
from tests.support import TEMPLATE, t5_tokenizer

CALL = {"id": "c1", "type": "function", "function": {"name": "get_rate", "arguments": '{"to": "EUR"}'}}
MORE_KEYS = {"role": "user", "content": "Hi", "id": 7, "name": "Ann", "refusal": None}


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ({"step_10": "c", "step_2": "b", "step_1": "a"}, "step 1: a. step 2: b. step 10: c."),
        ({"10": 1, "9": 2, "09": 3, "a": {"v1.10": 4, "v1.9": 5}}, "09: 3. 9: 2. 10: 1. a: (v1.9: 5. v1.10: 4.)."),
        ({"9" * 5000: 1, "1": 2}, f"1: 2. {'9' * 5000}: 1."),
        ([MORE_KEYS, {"role": "agent", "content": "Yes?"}], "user (Ann): Hi. (id: 7.) agent: Yes?"),
        ({"role": "user", "content": [{"type": "text", "text": "One."}, "Two"]}, "user: One. Two."),
        ({"role": "model", "parts": [{"text": "One"}]}, "model: One."),
        ({"role": "user", "content": [{"type": "file", "url": "a"}]}, "user: (type: file. url: a.)."),
        ({"role": "agent", "content": None, "tool_calls": [CALL]}, "agent: calls get rate (to: EUR.) (id: c1.)."),
        (
            {"role": "agent", "content": [{"type": "tool_use", "name": "f", "input": {"x": 1}}]},
            "agent: calls f (x: 1.).",
        ),
        ({"role": "agent", "function_call": {"name": "f", "arguments": "{cut"}}, "agent: calls f {cut."),
        ({"role": "admin", "since": 2020}, "role: admin. since: 2020."),
    ],
    ids=range(11),
)
def test_keys_are_in_natural_order_and_turns_are_speech(value, written):
    assert prose(value) == written
    assert prose(dict(reversed(value.items())) if isinstance(value, dict) else value) == written


def warnings(value, pieces="аеилмнорст"):
    """Like FLAN-T5's, the vocabulary has some Russian letters and no Russian word."""
    backend = t5_tokenizer()
    backend.add_tokens([AddedToken(piece, normalized=False) for piece in pieces])
    return unreadable("state", value, TEMPLATE, Tokenizer(backend.to_str()))


FIELDS = {"channel": "email", "subject": "A question about an order from last week", "priority": "normal"}


@pytest.mark.parametrize(
    ("value", "where"),
    [
        ("он не мастер", "most of this text"),  # Every letter is in the vocabulary.
        ({"customer_message": "退款", "lang": "zh"}, "most of this text"),
        (FIELDS | {"body": "荷物が届きません"}, "the field 'body'"),
        (FIELDS | {"body": "Где моя посылка сейчас?"}, "the field 'body'"),
        (
            [{"role": "system", "content": "Be kind. " * 9}, {"role": "user", "content": "Πού είναι το δέμα;"}],
            "'content'",
        ),
        ("Subject: an order from last week, sent by email\n荷物が届きません", "a part of this text"),
    ],
)
def test_unreadable_text_warns_beside_english(value, where):
    (warning,) = warnings(value)
    assert warning.startswith("state: the model cannot read ")
    assert where in warning


@pytest.mark.parametrize(
    "value", [FIELDS | {"name": "张伟"}, "The area is π r² for año 2 👍", "She said нет and left."]
)
def test_a_name_or_a_symbol_does_not_warn(value):
    assert warnings(value) == []


def test_a_vocabulary_with_the_words_reads_them():
    assert warnings("он не мастер", [*"аеилмнорст", "он ", "не ", "мастер"]) == []
