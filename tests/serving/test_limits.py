import argparse
import json
import tracemalloc

import pytest

from schema_head.protocol.limits import Limits
from schema_head.serving.body import zstd
from schema_head.serving.policy import Policy, add_policy_flags, policy_from
from tests.serving.support import ROUTE, altered, assert_error
from tests.support import QUESTIONS, choice, request

NOUL = {"q": {"type": "noul"}}


def never(_):
    raise AssertionError


def nested(depth):
    return [nested(depth - 1)] if depth else "a"


@pytest.mark.parametrize(
    ("limit", "within", "over", "code", "field"),
    [
        ({"nesting": 3}, request(nested(3)), request(nested(4)), "invalid_request", "state"),
        (
            {"nesting": 0},
            request(),
            request("", {"q": {"type": "score", "criteria": [{"a": 1}]}}),
            "invalid_request",
            "questions.q.criteria.0",
        ),
        ({"questions": 3}, request(), request("", QUESTIONS | NOUL), "bad_question_count", "questions"),
        (
            {"nodes": 6},
            request("", {"q": choice(5)}),
            request("", {"q": choice(6)}),
            "bad_option_count",
            "questions",
        ),
        ({"characters": 20}, request({"ab": "c" * 8}, NOUL), request({"ab": "c" * 9}, NOUL), "too_long", "state"),
        ({"images": 0}, request(), request() | {"images": ["data:image/png;base64,"]}, "bad_image", "images"),
    ],
)
def test_a_limit_is_exact_and_comes_before_the_model(make_client, scorer, limit, within, over, code, field):
    assert make_client(limits=Limits(**limit)).post(ROUTE, json=within).status_code == 200
    refused = make_client(altered(scorer, never), limits=Limits(**limit)).post(ROUTE, json=over)
    assert str(*limit.values()) in assert_error(refused, 422, code, field)["error"]["message"]


@pytest.mark.parametrize("model", ["scorer", "published"])
def test_work_counts_every_rotation(make_client, model, request):
    scorer = request.getfixturevalue(model)
    body = {"state": "The box is late.", "questions": QUESTIONS}
    client = make_client(scorer, limits=Limits(work=scorer.score(body)["usage"]["input_tokens"]))
    assert client.post(ROUTE, json=body).status_code == 200
    refused = assert_error(client.post(ROUTE, json=body | {"options": {"permutations": 2}}), 422, "too_long", "state")
    assert "fewer permutations" in refused["error"]["message"]


def test_the_size_limit_holds_before_and_after_decoding(make_client):
    client, data = make_client(max_body_bytes=1000), json.dumps(request("a" * 1000)).encode()
    for content, headers in (
        (data, {}),
        (iter([data[:600], data[600:]]), {}),
        (zstd.compress(data), {"content-encoding": "zstd"}),
    ):
        assert_error(client.post(ROUTE, content=content, headers=headers), 413, "body_too_large")


@pytest.mark.parametrize("value", [b"[]", b"0", b'""', b'{"a":"\\""}', pytest.param(b"9" * 4000, id="digits")])
def test_millions_of_values_are_refused_without_being_built(client, value):
    data = b'{"state": [%s0]}' % ((value + b",") * (30_000_000 // (len(value) + 1)))
    tracemalloc.start()
    response = client.post(ROUTE, content=zstd.compress(data), headers={"content-encoding": "zstd"})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_error(response, 422, "too_long", "state")
    assert peak < 5 * len(data)


def test_punctuation_inside_text_is_not_counted_as_values(client):
    body = request() | {"ignored": '\\",[{' * 700_000}
    assert client.post(ROUTE, json=body).status_code == 200


def parse(*flags):
    add_policy_flags(parser := argparse.ArgumentParser())
    return policy_from(parser.parse_args(flags))


def test_the_flags(monkeypatch, capsys):
    monkeypatch.delenv("SCHEMA_HEAD_API_KEY", raising=False)
    assert parse() == Policy(loopback_only=True)
    assert parse("--max-work=5", "--max-images=0", "--max-body-bytes=9") == Policy(
        max_body_bytes=9, limits=Limits(work=5, images=0), loopback_only=True
    )
    monkeypatch.setenv("SCHEMA_HEAD_API_KEY", "secret\n")
    assert parse().api_key == "secret"
    assert "secret" not in repr(parse())
    with pytest.raises(SystemExit):
        parse("--max-questions=257")
    assert "257 is not from 0 to 256" in capsys.readouterr().err
