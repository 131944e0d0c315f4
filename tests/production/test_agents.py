"""The MCP server, through the SDK's own client, and the async forms."""

import asyncio
import threading

import pytest
from mcp import Client, StdioServerParameters

import schema_head
from schema_head.api.model import Model
from schema_head.grading.table import GRADERS
from schema_head.model.remote.address import parse_address
from schema_head.model.remote.client import Client as Caller
from schema_head.model.settings import Calling
from schema_head.scoring.remote import RemoteScorer
from tests.serving.support import altered
from tests.support import BIN, NOUL, QUESTIONS, request

TEXT = "My parcel is late. I want it today."


def called(flags, *calls):
    """The listed tools, and the result of each call."""

    async def session():
        async with Client(StdioServerParameters(command=str(BIN / "mcp-head"), args=list(map(str, flags)))) as client:
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    return asyncio.run(session())


def test_each_tool_gives_the_models_answer_as_a_typed_result(tiny_folder, scorer):
    team, levels = QUESTIONS["team"]["criteria"] | {"sales": "Prices"}, ["calm", "angry"]
    asked, graded = {"text": TEXT, "question": "Which?"}, {"answer": "Hi! It is late. It is blue.", "question": "Why?"}
    tools, results = called(
        ["--model", tiny_folder],
        ("choose", asked | {"options": team}),
        ("yes_or_no", asked),
        ("score", asked | {"levels": levels}),
        ("check_answer", graded | {"sources": [TEXT]}),
        ("yes_or_no", asked | {"text": "荷物がまだ届きません。"}),
        ("score", asked | {"levels": list("abcdefghijk")}),
    )
    assert [tool.name for tool in tools] == ["choose", "yes_or_no", "score", "check_answer"]
    assert all(tool.output_schema["properties"] and tool.annotations.read_only_hint for tool in tools)
    kinds = {"choice": team, "noul": None, "score": levels}
    questions = {kind: {"type": kind, "instructions": "Which?", "criteria": own} for kind, own in kinds.items()}
    answers = scorer.score(request(TEXT, questions))["answers"]
    choice, noul, score, check = (result.structured_content for result in results[:4])
    assert choice["probabilities"] == pytest.approx(answers["choice"]["probabilities"], abs=1e-4)
    assert (noul["probability_of_yes"], score["score"]) == pytest.approx(
        (answers["noul"]["noul"], answers["score"]["score"]), abs=1e-4
    )
    expected = schema_head.Grader(schema_head.load(tiny_folder)).faithfulness(**graded, context=[TEXT])
    assert [claim["text"] for claim in check["claims"]] == ["It is late.", "It is blue."]
    assert check["probability"] == pytest.approx(expected.probability, abs=1e-4)
    for result, cause in zip(results[4:], ("cannot read", "11 levels"), strict=True):
        assert (result.is_error, cause in result.content[0].text) == (True, True)


def test_it_asks_a_server_and_tells_the_agent_of_a_wrong_address(theirs):
    theirs.script = lambda body: (200, {}, {"answers": {"question": {"type": "noul", "noul": 0.25}}})
    call = "yes_or_no", {"text": TEXT, "question": "Is it?"}
    _, (result,) = called(["--model", theirs.url], call)
    assert (result.structured_content["yes"], result.structured_content["probability_of_yes"]) == (
        False,
        pytest.approx(0.25),
    )
    _, (result,) = called(["--model", "http://"], call)
    assert (result.is_error, "http://" in result.content[0].text) == (True, True)


def test_the_async_forms_give_the_same_results(tiny_folder):
    model = schema_head.load(tiny_folder)
    grader = schema_head.Grader(model)

    async def both():
        return await asyncio.gather(model.apredict([TEXT], QUESTIONS), grader.arefusal("I cannot say."))

    predictions, verdict = asyncio.run(both())
    assert (predictions[0], verdict) == (model.predict([TEXT], QUESTIONS)[0], grader.refusal("I cannot say."))
    assert all(asyncio.iscoroutinefunction(getattr(grader, f"a{name}")) for name in GRADERS)


def test_the_loop_stays_free_and_a_cancelled_call_stops(scorer):
    ran, entered, release = [], threading.Event(), threading.Event()

    def run(batch):
        entered.set()
        release.wait(30)
        ran.extend(batch)
        return scorer.run(batch)

    async def cancel():
        task = asyncio.create_task(Model("tiny", altered(scorer, run), NOUL).apredict([TEXT] * 100))
        while not entered.is_set():
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        release.set()

    asyncio.run(cancel())
    assert 0 < len(ran) <= scorer.settings.max_batch_requests


@pytest.mark.parametrize("batches", ["answered", "in part", "unknown"])
def test_a_fixed_label_server_is_asked_in_batches_and_then_alone_for_what_is_left(theirs, batches):
    def answer(body):
        return {"model": body["state"], "answers": {}}

    def script(body):
        if "requests" not in body:
            return 200, {}, answer(body)
        results = [
            {"error": {}} if batches == "in part" and n == 1 else answer(one) for n, one in enumerate(body["requests"])
        ]
        return (404, {}, {}) if batches == "unknown" else (200, {}, {"results": results})

    theirs.script, theirs.pages = script, lambda _: (200, {}, {"questions": NOUL})
    outcomes = RemoteScorer(Caller(parse_address(theirs.url), Calling()), "m").outcomes(
        request(str(n), NOUL) for n in range(70)
    )
    assert [(at, one.response["model"]) for at, one in outcomes] == [(n, str(n)) for n in range(70)]
    assert len(theirs.seen) == {"answered": 2, "in part": 4, "unknown": 72}[batches]
