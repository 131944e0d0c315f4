"""A folder that is named like a bundled model."""

import shutil
from pathlib import Path

import pytest

import train_head
from schema_head import load
from schema_head.model.spec import choose
from schema_head.protocol import SetupError
from schema_head.scoring import loading
from schema_head.scoring.settings import Settings
from schema_head.training.choice import choose_recipe
from tests.scoring.test_default import bundled, stand_ins  # noqa: F401
from tests.training.tables import row, write_table

BOTH = r"{0} is both a bundled model and a folder here\. Write \./{0} for the folder, or bundled:{0} for the bundled"


@pytest.fixture(autouse=True)
def folders(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("schema_head.model.runtime.tune_process", lambda **_: None)
    monkeypatch.chdir(tmp_path)
    for name in ("base", "large", "base@1"):
        shutil.copytree(tiny_folder, name)
    write_table(Path("rows.csv"), [*map(row, range(8)), ["No label yet", "", ""]])


def chosen(name):
    (spec,) = choose(Settings(model=[name])).models
    return spec


def is_own(spec):
    return spec.root.resolve().parent == Path.cwd()


@pytest.mark.parametrize("name", ["base", "large", "base@1"])
def test_the_name_is_refused_and_each_way_that_the_message_gives_works(name):
    with pytest.raises(SetupError, match=BOTH.format(name)):
        load(name)
    for given, own in ((f"./{name}", True), (Path(f"./{name}"), True), (f"bundled:{name}", False)):
        source = chosen(given)
        assert (source.name, is_own(source)) == (name, own)


def test_the_prefix_changes_nothing_else(monkeypatch):
    prefixed = chosen("bundled:large")
    monkeypatch.chdir("base")
    assert prefixed == chosen("large")
    with pytest.raises(SetupError, match="bundled:head is not a bundled model"):
        load("bundled:head")


def test_a_folder_that_holds_no_model_is_no_rival():
    shutil.rmtree("large")
    Path("large").mkdir()
    Path("large", "report.html").touch()
    assert not is_own(chosen("large"))


def test_the_default_is_the_bundled_model():
    (spec,) = choose(Settings()).models
    assert (spec.name, is_own(spec)) == ("large", False)


def test_escalation_to_a_served_model_shares_it():
    both = Settings(model=["./base", "bundled:large"], device="cpu", escalate_to="bundled:large", escalate_below=0.5)
    assert [(model.name, is_own(model.spec)) for model in loading.load(both).loaded] == [
        ("base", True),
        ("large", False),
    ]


def test_escalation_refuses_the_name():
    with pytest.raises(SetupError, match=BOTH.format("large")):
        loading.load(Settings(model=["./base"], escalate_to="large", escalate_below=0.5))


def test_a_comparison_tells_the_two_apart(evaluate, out, capsys):
    Path("q.json").write_text('{"urgent": {"type": "noul"}}')
    flags = ["rows.csv", "--questions", "q.json", "--text-column", "text"]
    assert evaluate(*flags, models=["base"]) == 2
    assert "bundled:base" in capsys.readouterr().err
    assert evaluate(*flags, models=["./base", "bundled:large"]) == 0


@pytest.mark.parametrize("flags", [["--from", "base"], ["--teacher", "base", "--from", "./large"]])
def test_training_refuses_the_name(flags):
    with pytest.raises(SystemExit, match=BOTH.format("base")):
        train_head.main(["rows.csv", "--text-column", "text", "--label-column", "team", "--output", "new", *flags])


def test_training_starts_from_the_bundled_model_by_default():
    recipe, _ = choose_recipe(fixed=False, config=None, backbone=None)
    assert not is_own(chosen(recipe.start))
