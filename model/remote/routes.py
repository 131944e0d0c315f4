"""The calls that a System One server takes."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from schema_head.model.remote.address import SYSTEM_ONE_ROUTE
from schema_head.model.remote.client import Client, Received
from schema_head.model.remote.faults import Fault
from schema_head.protocol import parse_questions

ALIAS = "jev-latest"  # What TypeSafe's server and ours call their first model.
QUESTIONS_ROUTE = "/v1/questions"


async def ask(client: Client, body: Mapping[str, Any], retries: int) -> Received:
    """Posts a System One request as it is."""
    received = await client.post(SYSTEM_ONE_ROUTE, body, retries)
    if "answers" not in received.body or not isinstance(received.body.get("metadata") or {}, dict):
        raise client.strange("a System One server", received.body)
    return received


async def own_questions(client: Client, model: str) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Fetches a fixed-label model's questions, and the columns that it was trained on. Either may be empty."""
    page, questions = {}, {}
    with suppress(Fault):
        page = await client.page(QUESTIONS_ROUTE, model=model)
    with suppress(ValueError, KeyError):
        parse_questions(page["questions"])
        questions = page["questions"]
    columns = page.get("x_text_columns")
    return questions, tuple(map(str, columns)) if isinstance(columns, list) else ()
