"""A retrieved context: its chunks, and many questions about it in few requests."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress

from pydantic import TypeAdapter

from schema_head.protocol import Text
from schema_head.render.prose import prose
from schema_head.scoring.outcomes import Body

# Of one request, whose context counts once for each question. That is well within a server's limits and deadline.
REQUEST_CHARACTERS, REQUEST_QUESTIONS = 60_000, 32

_CHUNKS = TypeAdapter(list[str])


def chunks(context: Text) -> Text:
    """Parses a context that is a list of chunks saved as JSON or Python text. Any other is returned as it is."""
    if isinstance(context, str) and re.fullmatch(r"""\[\s*(['"].*['"]\s*)?\]""", context.strip(), re.DOTALL):
        with suppress(ValueError):
            return [*_CHUNKS.validate_json(context)]
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return [*_CHUNKS.validate_python(ast.literal_eval(context.strip()))]
    return context


def about(context: Text, nouls: Sequence[str]) -> list[Body]:
    """The requests that ask these nouls, in order. A model with shared layers reads each one's context only once."""
    size, room, requests = len(prose(context)), 0, list[Body]()
    for instructions in nouls:
        cost = size + len(instructions)
        if cost > room or len(requests[-1]["questions"]) == REQUEST_QUESTIONS:
            requests.append({"state": {"context": context}, "questions": {}})
            room = REQUEST_CHARACTERS
        questions, room = requests[-1]["questions"], room - cost
        questions[f"claim_{len(questions) + 1}"] = {"type": "noul", "instructions": instructions}
    return requests
