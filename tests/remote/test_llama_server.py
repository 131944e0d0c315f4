"""Against a real llama-server."""

import shutil

import pytest

from benchmarks.engine import SMOL
from schema_head import RequestError, load_scorer
from schema_head.model.hub import locate
from tests.serving.support import ROUTE, assert_error
from tests.support import NOUL, probabilities, request, wait_until

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on the path. conda-forge has it, as llama.cpp.")
    from benchmarks.llama import llama_server, write_gguf

    # In float32, because a build for any processor is quickest so.
    model = write_gguf(locate(SMOL), tmp_path_factory.mktemp("gguf") / "smol.gguf")
    with llama_server(program, model, "--alias", "smol", "--ctx-size", 512, "--parallel", 1, "--threads", 1) as running:
        yield running
    model.unlink()


def test_probabilities_agree_with_ours_in_process(engine):
    remote, local = load_scorer(model=engine[1])[0], load_scorer(model=SMOL, device="cpu")[0]
    chat = [{"role": "user", "content": "Où est mon colis ?"}, {"role": "assistant", "content": "It left today."}]
    for body in (request(permutations=2), request({"order": 7, "chat": chat})):
        theirs, ours = remote.score(body), local.score(body)
        assert probabilities(theirs) == pytest.approx(probabilities(ours), abs=0.02)
        assert (theirs["model"], theirs["metadata"]["label_scheme"]) == ("smol", ours["metadata"]["label_scheme"])


def test_its_limits_are_our_errors(engine):
    with pytest.raises(ValueError, match=r"has no model 'other'\. It lists 'smol'"):
        load_scorer(model=f"{engine[1]}#other")
    scorer, facts = load_scorer(model=engine[1])
    with pytest.raises(RequestError, match="too long for the engine's context") as refused:
        scorer.score(request("The box is late. " * 150, NOUL))
    assert (refused.value.code, facts["context_length"]) == ("too_long", 512)
    assert 0 < scorer.score(request("Half an emoji: \ud83d", NOUL))["answers"]["q"]["noul"] < 1


def test_a_server_outlives_its_engine(engine, make_client):
    process, url = engine
    client = make_client(load_scorer(model=url)[0])
    assert client.post(ROUTE, json=request("Hi.", NOUL)).status_code == client.get("/health").status_code == 200
    process.kill()
    process.wait()
    assert_error(client.post(ROUTE, json=request("Hi.", NOUL)), 502, "engine_failed")
    wait_until(lambda: client.get("/health").status_code == 503)
