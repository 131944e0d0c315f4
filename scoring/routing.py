"""Refuses a request that its model cannot read, or hands it to a model that can."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from schema_head.protocol import Request, RequestError, Text
from schema_head.scoring.served import ServedModel
from schema_head.scoring.strategy import Plan

UNREADABLE = "unreadable_text"


def check_readable(request: Request, model: ServedModel) -> None:
    for field, value in _texts(request, model):
        if model.info.texts and (gap := model.info.texts.gap(value)) and gap.grave:
            raise RequestError(UNREADABLE, f"{'.'.join(field)}: {model.name} {gap}.", field)


def routed(plan: Callable[[ServedModel], Plan], first: ServedModel, others: Sequence[ServedModel]) -> Plan:
    """The plan on `first`, or if that cannot read the request, on the first of the others that can answer it."""
    try:
        return plan(first)
    except RequestError as error:
        for model in others if error.code == UNREADABLE else ():
            with suppress(RequestError):
                return replace(plan(model), routed=True)
        raise


def _texts(request: Request, model: ServedModel) -> Iterator[tuple[tuple[str, ...], Text]]:
    yield ("state",), request.state
    for key, question in () if model.info.questions else request.questions.items():  # It knows its own by heart.
        options = [text or name for name, text in question.options.items() if text or question.named]
        yield ("questions", key), {"instructions": question.instructions, "criteria": options}
