import json
import shutil

import pytest
import torch
import transformers

from schema_head import load_scorer
from tests.model.test_backbones import ENCODER
from tests.support import CHECKPOINT, ROOT
from tests.training.tables import row, train, write_table


@pytest.fixture(scope="session")
def place(tmp_path_factory):
    """A folder with a random BERT, a table, and the shipped recipe: cut to one pass, and without its tuning."""
    path = tmp_path_factory.mktemp("labels")
    torch.manual_seed(0)
    bert = transformers.AutoModel.from_config(transformers.AutoConfig.for_model("bert", **ENCODER))
    bert.save_pretrained(path / "bert")
    shutil.copy(CHECKPOINT / "tokenizer.json", path / "bert")
    write_table(path / "rows.csv", map(row, range(180)))
    recipe = (ROOT / "configs" / "labels.toml").read_text().replace("[linear]", "[linear]\nc = 30")
    recipe = recipe.replace("\npasses = ", "\npasses = 1 # ").replace("batch_records = ", "batch_records = 32 # ")
    (path / "recipe.toml").write_text('precision = "float32"\n' + recipe)
    (path / "untuned.toml").write_text('precision = "float32"\n' + recipe.partition("[contrast]")[0])
    return path


@pytest.fixture(scope="session")
def label_model(place):
    return train(place, place / "model")


@pytest.fixture(scope="session")
def label_questions(label_model):
    return json.loads((label_model / "questions.json").read_text())


@pytest.fixture(scope="session")
def fixed(label_model):
    return load_scorer(model=label_model, device="cpu")[0]
