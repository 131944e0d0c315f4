"""The committed project, installed in a new environment outside the checkout."""

import subprocess
import sys

import httpx2
import pytest

from tests.support import ROOT, request, running_server
from tests.test_eval_head import EXAMPLE


def run(*command):
    subprocess.run(command, check=True)


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_serves(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone")  # By way of the sdist.
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env" / "bin"
    run(scripts / "pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement)

    with running_server(command=scripts / "serve-head", cwd=tmp_path) as announced:
        body = request("My parcel was due on Monday and it still has not arrived.")
        response = httpx2.post(f"{announced['serving']}/v1/systemone", json=body, timeout=60, trust_env=False)
        page, script = (httpx2.get(announced["serving"] + path, trust_env=False) for path in ("/", "/static/form.js"))
    assert "Schema Head playground" in page.text
    assert script.headers["content-type"].startswith("text/javascript")
    assert response.json()["answers"]["team"]["choice"] == "shipping"
    run(scripts / "train-head", *EXAMPLE, "--output", tmp_path / "model")
    run(scripts / "eval-head", *EXAMPLE, "--output", tmp_path / "out", "--min-accuracy", "0.6")
