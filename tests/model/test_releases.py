"""The bundled models' versions, and the stored files that find them."""

import json

import pytest

from schema_head import load_scorer
from schema_head.evaluation.folder import stored_models
from schema_head.model.releases import RELEASES
from tests.support import FIXTURES, assert_same

STORED = FIXTURES / "bundled"


def assert_keeps_its_answers(model, version, fingerprint):
    scorer, info = load_scorer(model=model, device="cpu")
    assert (info["model"], info["fingerprint"]) == (version, fingerprint)
    bodies = json.loads((STORED / "requests.json").read_text())
    bodies = [body | {"options": {"read_all": False, **body.get("options", {})}} for body in bodies]  # As stored.
    answers = json.loads((STORED / f"{version}.json").read_text())
    for response, stored in zip(scorer.score_many(bodies), answers, strict=True):
        assert_same(response, stored)


# xl is too large to download. The prompt and fingerprint of such a folder are pinned in `fixtures/format-3`.
@pytest.mark.parametrize(
    "name", ["base@3", *(pytest.param(name, marks=pytest.mark.full) for name in ("large@3", "large@4", "multi@1"))]
)
@pytest.mark.filterwarnings("ignore:`torch.jit.script`:DeprecationWarning")
def test_a_version_keeps_its_fingerprint_and_answers(name):
    assert_keeps_its_answers(name, name, RELEASES[name].fingerprint)


def test_a_compared_run_of_a_named_version_leaves_the_plain_name_alone(tmp_path):
    for name in ("base@3", "large"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.json").write_text(json.dumps({"model": {"model": name, "fingerprint": name * 2}}))
    assert stored_models(tmp_path) == {"largelarge": None}


def test_an_escalated_run_names_its_second_model_too(tmp_path):
    model = {"model": "base", "fingerprint": "b", "dtype": "int8", "escalation": {"model": "large", "fingerprint": "l"}}
    (tmp_path / "run.json").write_text(json.dumps({"model": model}))
    assert stored_models(tmp_path) == {"b": "int8", "l": None}
