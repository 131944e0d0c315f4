import json
import shutil

import numpy as np
import pytest

from benchmarks.plain import score_plain
from schema_head import load_scorer
from schema_head.render.similarity import SHORT_STATE_TOKENS, leanings
from tests.support import QUESTIONS, assert_same, request


def axes(tokens):
    return np.eye(1000, dtype=np.float32)[tokens]


def test_the_lean_grows_with_the_options_and_fades_with_the_state():
    def first(count, length=1):
        return leanings((500,) * length, [{500}, set(), *({600 + n} for n in range(count - 2))], axes, 8.0)[:3]

    assert first(4) == ()
    assert [first(6), first(8), first(99)] == [pytest.approx((top, 0, 0)) for top in (4, 8, 8)]
    assert first(8, 4 * SHORT_STATE_TOKENS) == pytest.approx((2, 0, 0))


def test_only_a_choice_of_many_options_leans_toward_the_words_of_the_state(scorer, tiny_folder, tmp_path):
    path = shutil.copytree(tiny_folder, tmp_path / "leaning") / "model.json"
    manifest = json.loads(path.read_text())
    manifest["template"]["similarity"] = 50.0
    path.write_text(json.dumps(manifest))
    leaning, _ = load_scorer(model=path.parent, device="cpu")
    few = request(questions=QUESTIONS | {"levels": {"type": "score", "criteria": list("ABCDEFGH")}})
    assert_same(leaning.score(few), scorer.score(few))
    many = {"q": {"type": "choice", "criteria": dict.fromkeys(letter * 2 for letter in "ABCDEFGH")}}
    for name in ("BB", "GG"):
        response = leaning.score(body := request(name, many, permutations=3))
        assert response["answers"]["q"]["choice"] == name
        assert_same(response, score_plain(leaning, body))
