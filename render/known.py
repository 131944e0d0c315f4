"""The questions that a fixed-label model was trained on, and which of them a request asks."""

from collections.abc import Mapping
from itertools import accumulate, pairwise

from pydantic import BaseModel, ConfigDict, PositiveFloat

from schema_head.protocol import Question, RequestError, fold, listed

CATCH_ALL_ROW = -1  # In place of a row of the linear term.
_CATCH_ALLS = ("other", "others", "none", "none of these", "none of the above", "unknown", "out of scope", "oos")


class Known(BaseModel):
    model_config = ConfigDict(frozen=True)

    question: Question
    unseen: list[str] = []  # Its options that no training row had as a label.
    scope_line: PositiveFloat | None = None  # Of a choice: a text further from every label's centre is out of scope.

    def new_labels(self, asked: Question) -> list[str]:
        """The asked options that cannot be answered. One catch-all may stand beside the trained labels."""
        new = [label for label in asked.options if label not in self.question.options]
        if self.scope_line and len(new) < len(asked.options):
            catch_all = next((one for one in new if is_catch_all(one)), None)
            return [label for label in new if label != catch_all]
        return new


def is_catch_all(label: str) -> bool:
    """Whether an option's name means "none of the others"."""
    return fold(label.replace("_", " ").replace("-", " ")) in _CATCH_ALLS


def label_rows(known: Mapping[str, Known]) -> dict[str, range]:
    """Each question's rows of the linear term."""
    stops = accumulate((len(entry.question.options) for entry in known.values()), initial=0)
    return {key: range(*span) for key, span in zip(known, pairwise(stops), strict=True)}


def recognise(key: str, asked: Question, known: Mapping[str, Known]) -> tuple[str, list[str]]:
    """The id of the trained question that answers this one, and warnings. What it cannot answer is refused."""

    def likeness(name: str) -> tuple[bool, bool, bool]:
        own = known[name].question
        offers = asked.named and not known[name].new_labels(asked)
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
    if new := known[name].new_labels(asked):
        message = f"This model was not trained on the label {new[0]!r}. For {name!r} it knows {listed(own)}."
        message += " A request may add one catch-all to those, such as 'other'." * bool(known[name].scope_line)
        raise RequestError("unknown_label", message, place)

    warnings = []
    reworded = asked.instructions not in (None, known[name].question.instructions)
    if reworded or any(text not in (None, own[label]) for label, text in options.items() if label in own):
        warnings.append(
            f"questions.{key}: this model ignores the wording, which differs from what it was trained on. "
            f"It answered {name!r} as its questions.json asks it."
        )
    if unseen := [label for label in known[name].unseen if label in options]:
        warnings.append(f"questions.{key}: no training row had the label {unseen[0]!r}. Do not trust its probability.")
    return name, warnings
