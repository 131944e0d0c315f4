"""Refuses a request that its model cannot read, or hands it to a model that can."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from schema_head.model.releases import FOR_OTHER_LANGUAGES, RELEASES
from schema_head.protocol import Request, RequestError, Text
from schema_head.render.languages import language_gap
from schema_head.render.legibility import Gap
from schema_head.render.prose import prose
from schema_head.scoring.served import ServedModel
from schema_head.scoring.strategy import Plan

UNREADABLE = "unreadable_text"


def check_readable(request: Request, model: ServedModel) -> None:
    for field, value in _texts(request, model):
        if gap := _grave_gap(value, model):
            other = f"--model {_reader(value, model)}"
            advice = f"Use {other}, or serve both with {_flag(model)} {other} and name no model in the request."
            raise RequestError(UNREADABLE, f"{'.'.join(field)}: {model.name} {gap}. {advice}", field)


def routed(plan: Callable[[ServedModel], Plan], first: ServedModel, others: Sequence[ServedModel]) -> Plan:
    """The plan on `first`, or if that cannot read the request, on the first of the others that can answer it."""
    try:
        return plan(first)
    except RequestError as error:
        if error.code != UNREADABLE:
            raise
        refusal = error
    for model in others:
        try:
            return replace(plan(model), routed_from=first.name)
        except RequestError as error:
            if error.code == "too_long":  # It reads the text, so this is what the caller can mend.
                refusal = error
    raise refusal


def _grave_gap(value: Text, model: ServedModel) -> Gap | None:
    """Only a bundled model's languages are known. Of any other, the vocabulary alone tells."""
    if model.info.texts and (gap := model.info.texts.gap(value)) and gap.grave:
        return gap
    known = next((one.languages for one in RELEASES.values() if one.fingerprint == model.info.fingerprint), None)
    return language_gap(value, known) if known else None


def _reader(value: Text, instead_of: ServedModel) -> str:
    """The lightest bundled model that may read the value."""
    others = {
        name: one for name in FOR_OTHER_LANGUAGES if (one := RELEASES[name]).fingerprint != instead_of.info.fingerprint
    }
    found = (name for name, one in others.items() if not (one.languages and language_gap(value, one.languages)))
    return next(found).partition("@")[0]


def _flag(model: ServedModel) -> str:
    """The flag that loads the model. A folder's path is not a caller's business."""
    return f"--model {model.spec.given if model.spec.fingerprint else 'FOLDER'}"


def _texts(request: Request, model: ServedModel) -> Iterator[tuple[tuple[str, ...], Text]]:
    """What the model must read, by field. A fixed-label model knows its questions without reading them."""
    yield ("state",), request.state
    for key, question in () if model.info.questions else request.questions.items():
        options = [text or name for name, text in question.options.items() if text or question.named]
        # What follows a colon is judged alone, since it is the point of "Is this true? Claim: ...".
        lead, _, point = prose(question.instructions).partition(": ")
        yield ("questions", key), {"instructions": lead, "point": {"instructions": point}, "criteria": options}
