"""JSON as sentences."""

import pytest

from schema_head.render.prose import prose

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
