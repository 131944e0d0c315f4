import json
import pickle

import pytest

from schema_head.protocol.errors import RequestError
from schema_head.protocol.request import Options, parse_request
from schema_head.protocol.strict_json import parse_json
from tests.support import QUESTIONS, choice, request

NOT_REFUSED = ("temperature", "assistant_prefix")  # One is read at the top level too, and one has no effect anywhere.


def one(question):
    return request(questions={"q": question})


@pytest.mark.parametrize(
    ("body", "code", "field", "kind"),
    [
        ([], "invalid_request", None, None),
        ({"questions": QUESTIONS}, "invalid_request", "state", None),
        ({"state": ""}, "invalid_request", "questions", None),
        (request(3), "invalid_request", "state", None),
        (request({"a": [float("inf")]}), "invalid_request", "state", None),
        (request({1: "a"}), "invalid_request", "state", None),
        (request([{"a"}]), "invalid_request", "state", None),
        (request(json.loads("[" * 65 + "]" * 65)), "invalid_request", "state", None),
        (request([[0] * 150_000] * 2), "too_long", "state", "state_too_long"),
        (request(questions=[]), "invalid_request", "questions", None),
        (request(questions={}), "bad_question_count", "questions", None),
        (request(questions={" ": {"type": "noul"}}), "invalid_request", "questions", None),
        (
            request(questions={str(n): {"type": "noul"} for n in range(257)}),
            "bad_question_count",
            "questions",
            "too_many_questions",
        ),
        (one("noul"), "invalid_request", "questions.q", None),
        (one({}), "bad_type", "questions.q.type", None),
        (one({"type": "box"}), "bad_type", "questions.q.type", None),
        (one({"type": ["noul"]}), "bad_type", "questions.q.type", None),
        (one({"type": "noul", "instructions": 1}), "invalid_request", "questions.q.instructions", None),
        (one({"type": "noul", "criteria": {"yes": "a"}}), "invalid_request", "questions.q.criteria.yes", None),
        (one({"type": "choice"}), "invalid_request", "questions.q.criteria", None),
        (one({"type": "choice", "criteria": {"": None}}), "invalid_request", "questions.q.criteria", None),
        (one(choice(0)), "bad_option_count", "questions.q.criteria", None),
        (one(choice(256)), "bad_option_count", "questions.q.criteria", "too_many_options"),
        (one({"type": "score", "criteria": []}), "bad_score_levels", "questions.q.criteria", None),
        (
            one({"type": "score", "criteria": ["a"] * 11}),
            "bad_score_levels",
            "questions.q.criteria",
            "too_many_options",
        ),
        (one({"type": "score", "criteria": {"0": "a"}}), "invalid_request", "questions.q.criteria", None),
        *((request(temperature=v), "invalid_request", "options.temperature", None) for v in (0, "2", True, 10**400)),
        *((request(permutations=v), "invalid_request", "options.permutations", None) for v in (0, 17, 2.0, True)),
        (request(return_logprobs=1), "invalid_request", "options.return_logprobs", None),
        (request(seed=1), "invalid_request", "options.seed", None),
    ],
)
def test_a_bad_request_names_its_field(body, code, field, kind):
    with pytest.raises(RequestError) as caught:
        parse_request(body)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.field, error.status, error.kind) == (code, field, 422, kind or code)
    assert (field or "") in str(error)


@pytest.mark.parametrize(
    ("body", "field", "option"),
    [
        *((request() | {name: 2}, name, name) for name in Options.model_fields if name not in NOT_REFUSED),
        (request() | {"readAll": False}, "readAll", "read_all"),
        (request() | {"parameters": {"evidence": True}}, "parameters.evidence", "evidence"),
        (one({"type": "noul", "evidence": True}), "questions.q.evidence", "evidence"),
        (one({"type": "noul", "temperature": 2}), "questions.q.temperature", "temperature"),
        (one({"type": "noul", "options": {"read_all": False}}), "questions.q.options.read_all", "read_all"),
    ],
)
def test_an_option_in_the_wrong_place_is_refused(body, field, option):
    with pytest.raises(RequestError, match=f'"options": {{"{option}"') as caught:
        parse_request(body)
    assert (caught.value.code, caught.value.field) == ("invalid_request", field)


def test_what_only_looks_like_an_option_is_accepted():
    questions = {"evidence": {"type": "choice", "criteria": {"evidence": "a", "read_all": "b"}, "options": ["a"]}}
    extra = {"temperature": 2, "seed": 7, "evidence": None, "metadata": {"evidence": 1}, "assistant_prefix": ""}
    assert parse_request(request({"evidence": "a"}, questions) | extra).options.temperature == 2


@pytest.mark.parametrize("criteria", [None, {}, {"false": "No"}, {"false": None, "true": {"a": 1}}])
def test_a_noul_has_true_then_false(criteria):
    parsed = parse_request({**one({"type": "noul", "criteria": criteria}), "options": None, "unknown": 1})
    assert list(parsed.questions["q"].options) == ["true", "false"]


def test_rotation_moves_options_but_not_levels():
    questions = parse_request(request()).questions
    assert [question.rotation(4) for question in questions.values()] == [(1, 2, 0), (0, 1), (0, 1, 2)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a": 1, "a": 2}', "twice"),
        (b"[NaN]", "finite"),
        (b"[" * 100_000, "nested"),
        (b'"\xff"', "utf-8"),
        (b"", "line 1"),
    ],
    ids=range(5),
)
def test_bad_json_names_its_cause(data, cause):
    with pytest.raises(RequestError, match=cause):
        parse_json(data)
