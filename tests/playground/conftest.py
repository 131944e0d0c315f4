import pytest

from tests.playground.support import LABELS, settled
from tests.support import running_server
from tests.training.conftest import place  # noqa: F401
from tests.training.tables import train, write_table


@pytest.fixture(scope="session")
def keyed(tiny_folder):
    with running_server("--model", tiny_folder, "--api-key", "secret") as announced:
        yield announced


@pytest.fixture(scope="session")
def intents(place):  # noqa: F811
    rows = [(f"{label} {label} {n}", label) for label in LABELS for n in range(5)]
    return train(
        place, place / "intents", data=write_table(place / "many.csv", rows, ("text", "intent")), columns=["intent"]
    )


@pytest.fixture(scope="session")
def several(tiny_folder, intents):
    with running_server("--model", tiny_folder, "--model", intents) as announced:
        yield announced


@pytest.fixture
def visit(browser):
    """Whatever a test does, no script may fail, no dialog open, and no request leave the server."""
    faults = []

    def open_page(server, width=1280, height=800, fragment="", wait=True):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda sent: sent.url.startswith(server["serving"]) or faults.append(sent.url))
        page.goto(server["serving"] + fragment)
        return settled(page) if wait else page

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(120_000)
        yield open_page
    assert not faults
