"""The prompt of render/chat.py as plain text, for an engine that has the tokenizer and the chat template."""

from collections.abc import Sequence

from schema_head.protocol import Question, Text
from schema_head.render.chat import LETTERS, NOUL_LABELS, OPENING, laid_out, wording

MOST_OPTIONS = len(LETTERS)  # Which longer labels are one token only the tokenizer could tell.


def opening(state: Text) -> str:
    """The start of the user's turn, which all of a request's questions share."""
    return OPENING.format(laid_out(state))


def ending(question: Question, order: Sequence[int]) -> tuple[str, list[set[str]]]:
    """The rest of that turn, and for each option in canonical order, the first tokens that choose it."""
    lettered = question.named or question.ordered
    labels = [LETTERS[order.index(at)] for at in range(len(order))] if lettered else NOUL_LABELS
    forms = ([label] if lettered else [label, label.lower()] for label in labels)
    return f" {wording(question, order, labels)}", [{gap + one for one in own for gap in ("", " ")} for own in forms]
