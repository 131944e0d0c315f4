"""The questions that a fixed-label model was trained on, and which of them a request asks."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from schema_head.protocol import Question, RequestError, listed


class Known(BaseModel):
    model_config = ConfigDict(frozen=True)

    question: Question
    unseen: list[str] = []  # Its options that no training row had as a label.


def recognise(key: str, asked: Question, known: Mapping[str, Known]) -> tuple[str, list[str]]:
    """The id of the trained question that answers this one, and warnings. What it cannot answer is refused."""

    def likeness(name: str) -> tuple[bool, bool, bool]:
        own = known[name].question
        offers = asked.named and asked.options.keys() <= own.options.keys()
        return bool(own.instructions) and own.instructions == asked.instructions, name == key, offers

    name = max((name for name in known if known[name].question.type == asked.type), key=likeness, default=None)
    if name is None or not any(likeness(name)):
        trained = ", ".join(f"{name!r} (a {entry.question.type})" for name, entry in known.items())
        message = f"This model answers only the questions in its questions.json: {trained}. {key!r} is none of them."
        raise RequestError("unknown_question", message, ("questions", key))

    own, options = known[name].question.options, asked.options
    place = ("questions", key, "criteria")
    if asked.ordered and options != own:
        message = f"This model rates {name!r} only on the levels {list(own.values())}, in that order."
        raise RequestError("unknown_label", message, place)
    if new := [label for label in options if label not in own]:
        message = f"This model was not trained on the label {new[0]!r}. For {name!r} it knows {listed(own)}."
        raise RequestError("unknown_label", message, place)

    warnings = []
    reworded = asked.instructions not in (None, known[name].question.instructions)
    if reworded or any(text not in (None, own[label]) for label, text in options.items()):
        warnings.append(
            f"questions.{key}: this model ignores the wording, which differs from what it was trained on. "
            f"It answered {name!r} as its questions.json asks it."
        )
    if unseen := [label for label in known[name].unseen if label in options]:
        warnings.append(f"questions.{key}: no training row had the label {unseen[0]!r}. Do not trust its probability.")
    return name, warnings
