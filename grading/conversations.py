"""A question that is a whole conversation, as a list of chat turns."""

from contextlib import suppress

from schema_head.protocol import RequestError, Text, parse_json
from schema_head.render.prose import SAID, is_turn, prose

EARLIER = 2  # The user's messages before the last that are read with it, since "And on Sundays?" means little alone.

_USERS = ("user", "human")


def messages(question: Text) -> list[str]:
    """What the user said in each turn of a conversation. Any other question is one message."""
    turns = question
    if isinstance(question, str) and question.lstrip().startswith("["):  # As a CSV file holds it.
        with suppress(RequestError):
            turns = parse_json(question)
    said = []
    for turn in turns if isinstance(turns, list) else ():
        # Ragas and LangChain give the speaker as `type`.
        if isinstance(turn, dict) and str(turn.get("role", turn.get("type"))).lower() in _USERS:
            own: dict[str, Text] = {"role": "user", **{key: turn[key] for key in SAID if key in turn}}
            said += [prose(own).removeprefix("user: ")] * is_turn(own)
    return said or [prose(question)]


def latest(question: Text) -> str:
    return messages(question)[-1]


def asking(question: Text) -> dict[str, Text]:
    """The fields that show a model what was asked. There are none for an empty question."""
    *earlier, last = messages(question)
    fields: dict[str, Text] = {"earlier_questions": " ".join(earlier[-EARLIER:]), "question": last}
    return {name: text for name, text in fields.items() if str(text).strip()}
