"""The command, and the real default model behind it, on loopback."""

import json
import math
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import typesafe_sdk

from schema_head.model.settings import KEY_VARIABLE
from schema_head.protocol import SetupError
from schema_head.serving.command import _parser, _serve
from schema_head.serving.policy import policy_from
from schema_head.serving.server import bind
from tests.render.test_images import image_bytes
from tests.support import (
    BIN,
    CHECKPOINT,
    FIXTURES,
    QUESTIONS,
    assert_differ,
    assert_same,
    choice,
    request,
    running_server,
    server_process,
    wait_until,
)
from tests.test_eval_head import EXAMPLE


@pytest.fixture(scope="module")
def http(server):
    with httpx2.Client(base_url=server["serving"], timeout=120, trust_env=False) as client:
        yield client


def ask(http, body):
    return http.post("/v1/systemone", json=body).raise_for_status().json()


def test_the_ready_line(server):
    assert list(server) == ["serving", "model", "head_params", "device"]
    assert server["serving"].startswith("http://127.0.0.1:")
    assert server["model"] == "large"


@pytest.mark.full
def test_with_multi_jevcompat_passes_every_must_and_other_languages_are_answered(tmp_path):
    report, states = tmp_path / "report.json", ["मेरा पार्सल अभी तक नहीं आया है।", "С моей карты дважды списали деньги."]
    with running_server("--model", "large", "--model", "multi") as both:
        subprocess.run([BIN / "jevcompat", "test", both["serving"], "--json", report], check=True)
        with httpx2.Client(base_url=both["serving"], timeout=120, trust_env=False) as http:
            answers = [ask(http, request(state))["answers"]["team"] for state in states]
    musts = [one["status"] for one in json.loads(report.read_text())["results"] if one["level"] == "MUST"]
    assert ("fail" in musts, musts.count("pass") >= 32) == (False, True)
    assert [(one["x_model"], one["choice"]) for one in answers] == [("multi", "shipping"), ("multi", "billing")]


def test_the_sdk_gets_right_answers(server):
    state = "I was charged twice for one order, and I want a refund. " * 20  # Long enough for the SDK to compress it.
    with typesafe_sdk.TypeSafeClient(api_key="any", base_url=server["serving"], timeout=120) as client:
        response = client.system_one(state, QUESTIONS)
        assert [model.name for model in client.models.list().models] == ["large", "jev-latest"]
        with pytest.raises(typesafe_sdk.TypeSafeError, match="256 options"):
            client.system_one("a", {"q": choice(256)})
    assert response.request_id
    assert response.answers["team"].choice == "billing"
    assert 0 < response.answers["urgent"].noul < 1
    assert response.answers["mood"].legend[2] == "angry"


@pytest.mark.full
def test_the_runners_calls_and_checks(http):
    served = http.get("/model_info").json()["served_model_name"]
    assert {
        "speculative_algorithm": None,
        "disable_radix_cache": True,
        "mm_preprocess_cache_size_mb": 0,
        "enable_prefix_mm_cache": False,
        "enable_mm_global_cache": False,
    }.items() <= http.get("/server_info").json().items()
    lines = (FIXTURES / "runner" / "records.jsonl").read_text().splitlines()
    assert lines
    for row in map(json.loads, lines):
        options = {"temperature": 1.0, "permutations": 1, "return_logprobs": True}
        response = ask(http, {**row["record"], "model": "decision-model", "options": options})
        usage, metadata = response["usage"], response["metadata"]
        assert response["model"] == served
        assert {type(usage["input_tokens"]), type(usage["output_tokens"]), type(metadata["evaluations"])} == {int}
        assert (usage["output_tokens"], metadata["evaluations"]) == (0, len(row["expected"]))
        assert usage["input_tokens"] >= 1
        assert 0 <= metadata["adapter_elapsed_ms"] < math.inf
        assert response["answers"].keys() == row["expected"].keys()
        for key, expected in row["expected"].items():
            answer = response["answers"][key]
            p = answer.get("probabilities") or {"true": answer["noul"], "false": 1 - answer["noul"]}
            assert (answer["type"], p.keys()) == (expected["type"], set(expected["labels"]))
            assert sum(p.values()) == pytest.approx(1, abs=0.005 * len(p))
            assert min(p.values()) >= 0


@pytest.mark.parametrize(
    ("state", "team"),
    [
        ("My parcel was due on Monday and it still has not arrived.", "shipping"),
        ("There is a charge on my card that I do not recognise.", "billing"),
    ],
)
def test_messages_reach_the_right_team(http, state, team):
    assert ask(http, request(state))["answers"]["team"]["choice"] == team


def test_praise_and_complaint_get_opposite_answers(http):
    questions = {
        "liked": {"type": "noul", "instructions": "Did the guest enjoy the stay?"},
        "rating": {"type": "score", "instructions": "Rate the stay.", "criteria": ["Bad", "Average", "Good"]},
    }
    good = ask(http, request("A lovely hotel with kind staff. We will be back!", questions))["answers"]
    bad = ask(http, request("A filthy room and rude staff. Never again.", questions))["answers"]
    assert bad["liked"]["noul"] < 0.5 < good["liked"]["noul"]
    assert bad["rating"]["score"] < 1 < good["rating"]["score"]


def test_questions_are_independent(http):
    together = ask(http, request(permutations=3))
    alone = ask(http, request(questions={"renamed": QUESTIONS["team"]}, permutations=3))
    assert_same(alone, {"answers": {"renamed": together["answers"]["team"]}})


@pytest.mark.full
def test_characters_outside_the_vocabulary(http):
    assert_differ(ask(http, request("a < b")), ask(http, request("a > b")))
    assert ask(http, request("a < b"))["metadata"]["x_warnings"] == []
    for state in ("荷物がまだ届きません。", "Посылка до сих пор не пришла, я жду уже неделю."):
        refused = http.post("/v1/systemone", json=request(state))
        assert (refused.status_code, refused.json()["error"]["code"]) == (422, "unreadable_text")


@pytest.mark.full
def test_the_largest_state_and_choice(http):
    assert "left out" in ask(http, request("word " * 8192, read_all=False))["metadata"]["x_warnings"][0]
    refused = http.post("/v1/systemone", json=request("word " * 8193))
    assert "8193 tokens and the limit is 8192" in refused.json()["error"]["message"]
    question = {**choice(254), "instructions": "What does the customer want?"}
    question["criteria"]["refund"] = "Wants their money back"
    assert ask(http, request("Please give me my money back.", {"q": question}))["answers"]["q"]["choice"] == "refund"


@pytest.mark.full
def test_the_shipped_example_through_the_server(server, tmp_path):
    command = [BIN / "eval-head", *EXAMPLE, "--url", server["serving"], "--output", tmp_path, "--min-accuracy", "0.6"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "large: 24 of 24 rows scored; 72 of their 72" in result.stdout


@pytest.mark.full
def test_a_published_checkpoint_with_a_key_and_an_sdk_image():
    flags = ["--snapshot", CHECKPOINT, "--head", CHECKPOINT / "head", "--adapter", CHECKPOINT / "adapter"]
    flags += [
        "--api-key",
        "secret",
        "--served-model-name",
        "sh",
        "--confidence",
        "hosted",
        "--memory-cap-bytes",
        "2e10",
    ]
    with (
        running_server(*flags) as announced,
        typesafe_sdk.TypeSafeClient(api_key="secret", base_url=announced["serving"]) as client,
    ):
        response = client.system_one({"photo": typesafe_sdk.Image(image_bytes())}, QUESTIONS).raw_http_response.json()
        assert httpx2.get(f"{announced['serving']}/v1/models", trust_env=False).status_code == 401
    assert (response["model"], response["metadata"]["confidence_method"]) == ("sh", "hosted")
    assert response["usage"]["input_tokens_details"] == {"image_tokens": 8}


@pytest.mark.full
def test_a_failed_start_is_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, cause in (
            (["--port", taken.getsockname()[1]], "Cannot listen"),
            (["--port", 0, "--model", tmp_path], "not a model"),
        ):
            result = subprocess.run([BIN / "serve-head", *map(str, flags)], capture_output=True, text=True, timeout=120)
            assert (result.returncode, result.stderr.count("\n")) == (1, 1)
            assert cause in result.stderr


@pytest.mark.full
def test_sigterm_finishes_accepted_work_and_exits_0():
    with (
        server_process("--model", "base") as (process, announced),
        httpx2.Client(base_url=announced["serving"], timeout=120, trust_env=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        answers = [pool.submit(ask, client, request("word " * 1000)) for _ in range(2)]
        wait_until(lambda: 'schema_head_queue_requests{model="base"} 2.0' in client.get("/metrics").text)
        process.terminate()
        assert_same(*(answer.result() for answer in answers))
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("variable", "flags", "key"),
    [("k", [], "k"), (None, ["--api-key", "k"], "k"), (None, ["--no-api-key"], None), ("", ["--no-api-key"], None)],
)
def test_beyond_loopback_it_needs_a_key_or_to_be_told(variable, flags, key, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with pytest.raises(SetupError, match="--no-api-key"):
        _serve(_parser().parse_args(["--host", "0.0.0.0", "--port", "0"]))  # It never listens.
    bind("localhost", 0, loopback_only=True).close()
    if variable is not None:
        monkeypatch.setenv(KEY_VARIABLE, variable)
    policy = policy_from(_parser().parse_args(flags))
    assert (policy.api_key, policy.loopback_only) == (key, False)


@pytest.mark.parametrize("flags", [["--api-key", "k", "--no-api-key"], ["--api-key", " "], ["--port=1", "--port=2"]])
def test_flags_that_contradict_each_other(flags):
    with pytest.raises(SystemExit, match="2"):
        _parser().parse_args(flags)


STUCK = """
import threading
from schema_head.serving.server import bind, serve

async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        threading.Event().wait()  # As if for a step of the model that does not end.

serve(app, bind("127.0.0.1", 0, loopback_only=True), {}, lambda: None, 0.1)
"""


def test_sigterm_does_not_wait_past_the_timeout():
    with subprocess.Popen([sys.executable, "-c", STUCK], stdout=subprocess.PIPE) as process:
        try:
            assert b"serving" in process.stdout.readline()
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("command", ["serve_head", "eval_head", "train_head"])
@pytest.mark.parametrize(("flag", "status"), [("--help", 0), ("--modle", 2)])
def test_help_and_a_mistyped_flag_do_not_wait_for_torch(command, flag, status):
    result = subprocess.run([sys.executable, "-X", "importtime", "-m", command, flag], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status
    assert "argparse" in imported
    assert not imported & {"torch", "transformers"}
