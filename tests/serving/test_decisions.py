import base64

import openai
import pytest

from schema_head.protocol import Limits
from schema_head.render.blocks import Encoded
from schema_head.render.prose import prose
from schema_head.serving import schemas
from schema_head.serving.decisions import Decision
from schema_head.serving.runner import ModelRunner
from tests.render.test_images import image_bytes
from tests.serving.support import ROUTE, assert_error
from tests.support import request

DECISIONS = "/v1/decisions"
PREDICATE = {"type": "predicate", "name": "refund", "instructions": "Does the customer ask for a refund?"}
TEAMS = {"shipping": "Late or lost parcels", "billing": "Charges and refunds"}
CHOICE = {
    "type": "choice",
    "instructions": "Which team should take this?",
    "choices": [{"value": name, "description": text} for name, text in TEAMS.items()],
}
SCORE = {
    "type": "score",
    "name": "mood",
    "instructions": "How does the customer feel?",
    "levels": [{"label": "Unhappy", "description": "Complains"}, {"label": "Happy"}],
}
STATE = "I was charged twice for one order. Please send my money back."


def test_the_official_client(server):
    with openai.OpenAI(
        base_url=f"{server['serving']}/v1", api_key="any", max_retries=0, _strict_response_validation=True
    ) as client:
        decision = client.decisions.create(model="large", input=STATE, questions=[PREDICATE, CHOICE, SCORE])
        with pytest.raises(openai.NotFoundError, match="This server has: large"):
            client.decisions.create(model="another", input=STATE, questions=[PREDICATE])
    assert decision.model == "large"
    refund, team, mood = decision.answers
    assert [answer.name for answer in decision.answers] == ["refund", None, "mood"]
    assert refund.probability > 0.5
    assert team.choice == "billing"
    assert mood.score == pytest.approx(mood.probabilities[1].probability)
    assert [level.label for level in mood.probabilities] == ["Unhappy", "Happy"]
    assert decision.usage.total_tokens == decision.usage.input_tokens > 0
    assert decision._request_id


def test_it_answers_as_system_one_does(client):
    messages = [
        {"role": "user", "content": "One."},
        {"role": "user", "content": [{"type": "input_text", "text": "Two."}]},
    ]
    response = client.post(DECISIONS, json={"input": messages, "questions": [PREDICATE, CHOICE, SCORE]}).json()
    refund, team, mood = schemas.DecisionResponse.model_validate(response).answers
    questions = {
        "a": {"type": "noul", "instructions": PREDICATE["instructions"]},
        "b": {"type": "choice", "instructions": CHOICE["instructions"], "criteria": TEAMS},
        "c": {"type": "score", "instructions": SCORE["instructions"], "criteria": ["Unhappy: Complains", "Happy"]},
    }
    a, b, c = client.post(ROUTE, json=request("One.\nTwo.", questions)).json()["answers"].values()
    assert (refund.probability, mood.score, mood.confidence) == (a["noul"], c["score"], c["confidence"])
    assert ({one.value: one.probability for one in team.probabilities}, team.choice) == (
        b["probabilities"],
        b["choice"],
    )


def test_booleans_and_strings_stay_distinct_and_names_may_repeat(client):
    values = [True, "true", "true (boolean)", False]
    question = {"type": "choice", "name": "same", "instructions": "", "choices": [{"value": v} for v in values]}
    answers = client.post(DECISIONS, json={"input": "a", "questions": [question] * 2}).json()["answers"]
    assert [[entry["value"] for entry in answer["probabilities"]] for answer in answers] == [values] * 2


def test_images_reach_a_model_that_reads_them(make_client, published):
    url = "data:image/png;base64," + base64.b64encode(image_bytes()).decode()
    client, sizes = make_client(published), []
    for parts in ([], [{"type": "input_image", "image_url": url}]):
        body = {"input": [{"role": "user", "content": parts}], "questions": [PREDICATE]}
        sizes.append(client.post(DECISIONS, json=body).json()["usage"]["input_tokens"])
    assert sizes[1] > sizes[0]
    assert_error(make_client().post(DECISIONS, json=body), 422, "bad_image", "input")


@pytest.mark.parametrize(
    ("change", "code", "field"),
    [
        ({"questions": {"q": PREDICATE}}, "invalid_request", "questions"),
        ({"questions": [PREDICATE, {"type": "predicate"}]}, "invalid_request", "questions.1.instructions"),
        ({"questions": [CHOICE | {"choices": [{"value": 1}]}]}, "invalid_request", "questions.0.choices.0.value"),
        ({"questions": [CHOICE | {"choices": [{"value": "a"}] * 2}]}, "invalid_request", "questions.0.choices"),
        ({"input": [{"role": "robot", "content": "a"}]}, "invalid_request", "input.0.role"),
        ({"input": [{"type": "reasoning"}]}, "invalid_request", "input.0"),
        (
            {"input": [{"type": "function_call_output", "call_id": "", "output": ""}]},
            "invalid_request",
            "input.0.call_id",
        ),
        ({"questions": [PREDICATE] * 401}, "invalid_request", "questions"),
        ({"input": "the " * 9000}, "too_long", "input"),
    ],
)
def test_errors_name_this_formats_fields(client, change, code, field):
    response = client.post(DECISIONS, json={"input": "a", "questions": [PREDICATE]} | change)
    assert assert_error(response, 422, code, field)["error"]["param"] == field


def text(words):
    return {"type": "input_text", "text": words}


CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"type": "message", "role": "developer", "content": [text("Use tools.")]},
    {
        "role": "user",
        "content": [text("Where is it?"), {"type": "input_json", "data": {"type": "order", "text": "A7"}}],
    },
    {"type": "function_call", "call_id": "1", "name": "find_order", "arguments": '{"id": 7}', "status": "completed"},
    {"type": "function_call_output", "call_id": "1", "output": "Lost"},
    {"type": "custom_tool_call", "call_id": "2", "name": "shell", "input": "ls"},
    {"type": "custom_tool_call_output", "call_id": "2", "output": [text("a.txt")]},
    {
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Sorry."}, {"type": "refusal", "refusal": "No."}],
    },
]


def test_a_conversation_reaches_the_model_as_turns(client):
    body = {"input": CONVERSATION, "questions": [PREDICATE | {"instructions": [text("Is it"), text("lost?")]}]}
    translated = Decision().read(body)
    assert prose(translated["state"]) == (
        "system: Be brief. developer: Use tools. user: Where is it? (data: (text: A7. type: order.).). "
        "assistant: calls find order (id: 7.). tool (find_order): Lost. assistant: calls shell ls. "
        "tool (shell): a.txt. assistant: Sorry.\nNo."
    )
    assert translated["questions"]["refund"]["instructions"] == "Is it\nlost?"
    assert client.post(DECISIONS, json=body).status_code == 200


def test_json_alone_is_the_state():
    content = [{"type": "input_json", "data": {"a": [1]}}]
    body = {"input": [{"role": "user", "content": content}], "questions": [PREDICATE]}
    assert Decision().read(body)["state"] == {"a": [1]}


def test_it_takes_400_questions_unless_the_server_allows_fewer(client, make_client):
    body = {"input": "a", "questions": [PREDICATE] * 400}
    assert len(client.post(DECISIONS, json=body).json()["answers"]) == 400
    assert_error(
        make_client(limits=Limits(questions=9)).post(DECISIONS, json=body), 422, "bad_question_count", "questions"
    )


def test_a_refusal_for_time_names_this_formats_field(make_client, monkeypatch):
    monkeypatch.setattr(ModelRunner, "seconds", lambda *_: 1e9)
    monkeypatch.setattr(Encoded, "in_windows", True)
    response = make_client().post(DECISIONS, json={"input": "a", "questions": [PREDICATE]})
    assert assert_error(response, 422, "too_long", "input")["error"]["param"] == "input"


def test_a_name_that_is_a_number_is_not_taken_for_an_index(client):
    twice = CHOICE | {"name": "1", "choices": [{"value": "a"}] * 2}
    response = client.post(DECISIONS, json={"input": "a", "questions": [twice, PREDICATE | {"name": "0"}]})
    assert_error(response, 422, "invalid_request", "questions.0.choices")


def test_only_this_format_has_param(client):
    assert client.post(DECISIONS, content=b"{").json()["error"]["param"] is None
    assert "param" not in client.post(ROUTE, content=b"{").json()["error"]
