import pytest
from starlette.testclient import TestClient

from scoring import load_scorer
from serving.app import Policy, create_app
from tests.support import CHECKPOINT, write_model, write_t5


@pytest.fixture(scope="session")
def t5_snapshot(tmp_path_factory):
    return write_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, t5_snapshot):
    return write_model(tmp_path_factory.mktemp("models") / "tiny", t5_snapshot)


@pytest.fixture(scope="session")
def scorer(tiny_folder):
    """A random model in the bundled models' layout."""
    return load_scorer(model=tiny_folder, device="cpu")[0]


@pytest.fixture(scope="session")
def published():
    """The random checkpoint in the published format."""
    return load_scorer(model=CHECKPOINT, device="cpu")[0]


@pytest.fixture
def make_client(scorer):
    clients = []

    def make(scorer=scorer, **policy):
        defaults = {"api_key": None, "batch_wait_ms": 0, "max_queue": 16, "request_timeout": 60}
        clients.append(TestClient(create_app(scorer, Policy(**defaults | policy))).__enter__())
        return clients[-1]

    yield make
    for client in clients:
        client.__exit__(None, None, None)


@pytest.fixture
def client(make_client):
    return make_client()
