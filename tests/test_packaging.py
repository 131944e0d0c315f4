"""The committed project, installed in a new environment and used in a project with our folders' names."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import httpx2
import pandas as pd
import pytest

from tests.support import CHECKPOINT, FIXTURES, ROOT, request, running_server
from tests.test_eval_head import EXAMPLE

THEIR_MODULES = ["model", "render", "training", "protocol", "api", "evaluation.metrics", "data.rows", "serving.own"]
THEIR_MODULES += ["scoring.own", "grading"]
PROGRAM = f"""
import importlib, sys
from handler import EndpointHandler
import schema_head
from schema_head import load_scorer

question = {{"q": {{"type": "noul"}}}}
expected = load_scorer(model=sys.argv[1])[0].score({{"state": "a", "questions": question}})["answers"]
assert EndpointHandler(sys.argv[1])({{"inputs": {{"state": "a", "questions": question}}}})["answers"] == expected
assert schema_head.load(sys.argv[1]).predict(["a"], question)[0].answers["q"].noul == expected["q"]["noul"]
for name in {THEIR_MODULES}:
    assert importlib.import_module(name).THEIRS
"""


def run(*command, **settings):
    subprocess.run(command, check=True, **settings)


@pytest.fixture
def project(tmp_path):
    """Its folders have no __init__.py, so any regular package of their name would hide them."""
    for name in THEIR_MODULES:
        path = tmp_path / "project" / f"{name.replace('.', '/')}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("THEIRS = True\n")
    (tmp_path / "project" / "program.py").write_text(PROGRAM)
    shutil.copy(ROOT / "configs" / "handler.py", tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.full
def test_this_install_leaves_a_projects_own_modules_alone(project):
    run(sys.executable, "program.py", CHECKPOINT, cwd=project)


@pytest.mark.full
@pytest.mark.parametrize("place", ["project", "checkout"])
def test_a_copied_ray_file_builds_the_app(project, place):
    path = re.search(r"import_path: (.*)", (ROOT / "configs" / "ray.yaml").read_text())[1]
    program = (
        f"import pkgutil, ray.serve; assert isinstance(pkgutil.resolve_name({path!r})({{}}), ray.serve.Application)"
    )
    run(sys.executable, "-c", program, cwd=project if place == "project" else ROOT)


@pytest.mark.full
@pytest.mark.parametrize("source", ["wheel", "git", "editable without links"])
def test_an_installed_package_serves(source, project, tmp_path):
    clone, requirement = tmp_path / "clone", [f"git+{ROOT.as_uri()}"]
    run("git", "clone", "--quiet", "--config", f"core.symlinks={source == 'wheel'}", ROOT, clone)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone)  # By way of the sdist.
        requirement = list((tmp_path / "dist").glob("*.whl"))
        with zipfile.ZipFile(*requirement) as wheel:
            outside = {name for name in wheel.namelist() if not name.startswith("schema_head")}
        assert outside == {"eval_head.py", "serve_head.py", "train_head.py"}
    elif source != "git":
        requirement = ["--editable", clone]
    run(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env" / "bin"
    run(scripts / "pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", *requirement)

    run(scripts / "python", "program.py", CHECKPOINT, cwd=project)
    run(scripts / "python", clone / "serve_head.py", "--help", cwd=project)
    with running_server(command=scripts / "serve-head", cwd=project) as announced:
        body = request("My parcel was due on Monday and it still has not arrived.")
        response = httpx2.post(f"{announced['serving']}/v1/systemone", json=body, timeout=60, trust_env=False)
        page, script = (httpx2.get(announced["serving"] + path, trust_env=False) for path in ("/", "/static/form.js"))
    assert "Schema Head playground" in page.text
    assert script.headers["content-type"].startswith("text/javascript")
    assert response.json()["answers"]["team"]["choice"] == "shipping"
    run(scripts / "train-head", *EXAMPLE, "--output", "trained", cwd=project)
    run(scripts / "eval-head", *EXAMPLE, "--output", "out", "--min-accuracy", "0.6", cwd=project)


@pytest.mark.full
def test_the_lowest_versions_that_are_allowed_work(project, tmp_path):
    content = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [*content["dependencies"], *content["optional-dependencies"]["parquet"]]
    lowest = [re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", line) for line in required]
    assert all("==" in line for line in lowest)
    run(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env" / "bin"
    run(scripts / "pip", "install", "--quiet", "--no-compile", f"git+{ROOT.as_uri()}", *lowest)

    run(scripts / "python", "program.py", CHECKPOINT, cwd=project)
    with running_server("--allow-origin", "*", command=scripts / "serve-head", cwd=project) as announced:
        body = {"request": (None, json.dumps(request("My parcel was due on Monday and it still has not arrived.")))}
        response = httpx2.post(f"{announced['serving']}/v1/systemone", files=body, timeout=60, trust_env=False)
    assert response.json()["answers"]["team"]["choice"] == "shipping"
    run(scripts / "train-head", *EXAMPLE, "--output", "trained", cwd=project)
    pd.read_csv(EXAMPLE[0]).to_parquet(project / "tickets.parquet")
    files = ["tickets.parquet", FIXTURES / "files" / "two-sheets.xlsx", "--sheet", "Labelled"]
    run(scripts / "eval-head", *files, *EXAMPLE[1:], "--model", "trained", "--output", "out", cwd=project)
