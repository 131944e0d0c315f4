"""The examples for other people's frameworks, each pinned in an environment of its own."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.full

EXAMPLES = ROOT / "examples" / "clients"
NO_TELEMETRY = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
}
TOO_LONG = """
import runpy, sys
names = runpy.run_path(sys.argv[1])
try:
    names["metric"].measure(names["LLMTestCase"](input="a", actual_output="b", retrieval_context=["a b " * 9000]))
except Exception as error:
    print(type(error.__cause__).__name__)
"""


@pytest.fixture
def run(server, theirs, tmp_path):
    """Whatever is meant for another host goes to a proxy of our own, which passes nothing on."""
    proxies = {"http_proxy": theirs.url, "https_proxy": theirs.url, "no_proxy": "127.0.0.1"}
    proxies |= {name.upper(): value for name, value in proxies.items()}
    env = os.environ | NO_TELEMETRY | proxies | {"SCHEMA_HEAD_URL": server["serving"], "HOME": str(tmp_path)}

    def call(*command, cwd=tmp_path):
        result = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return call


def python_with(folder, *packages):
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", python := folder / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *packages], check=True)
    return python


@pytest.mark.parametrize(
    ("name", "package"),
    [
        ("langchain", "langchain-typesafe==0.0.1a3"),
        ("dspy", "dspy==3.5.1"),
        ("pydantic_ai", "pydantic-ai-slim==2.84.0"),
    ],
)
def test_a_python_framework_routes_a_message(run, tmp_path, name, package):
    assert run(python_with(tmp_path / "env", package), EXAMPLES / f"with_{name}.py").split()[-1] == "billing"


def test_deepeval_grades_and_knows_input_that_is_too_long(run, tmp_path):
    python = python_with(tmp_path / "env", "deepeval==4.3.1", "typesafe-sdk==0.7.6", "sentencex==1.0.32")
    said = run(python, "-c", TOO_LONG, EXAMPLES / "with_deepeval.py")
    assert "passed The shop is closed" in said
    assert "failed The shop is open" in said
    assert "SystemOneContextLimitError" in said


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if int(subprocess.check_output(["node", "--version"], text=True)[1:].partition(".")[0]) < 22:
        pytest.skip("promptfoo and the AI SDK need Node 22")
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("clients") / "js", ignore=lambda *_: ["node_modules"])
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
    return folder


def test_the_ai_sdk_routes_a_message(run, project):
    assert run("node", project / "with_ai_sdk.mjs").split() == ["billing"]


def test_promptfoo_grades_by_a_rubric(run, project):
    assert "2 passed" in run(project / "node_modules" / ".bin" / "promptfoo", "eval", "--no-cache", cwd=project)
