from contextlib import ExitStack

import pytest

from schema_head.model.remote import client
from tests.remote.stand_ins import listening


@pytest.fixture
def start(monkeypatch):
    """Starts a stand-in. Retries do not wait."""
    monkeypatch.setattr(client, "FIRST_WAIT_SECONDS", 0)
    with ExitStack() as stack:
        yield lambda kind, **changes: stack.enter_context(listening(kind(**changes)))
