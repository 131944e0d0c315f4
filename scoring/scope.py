"""Which answers about a text that is out of scope are no answers."""

from collections.abc import Mapping
from typing import Any

from schema_head.render.known import is_catch_all


def is_void(answer: Mapping[str, Any], first_model: str | None) -> bool:
    """Whether an answer is a label that was picked only because one had to be. A catch-all or second model's is not."""
    escalated = answer.get("x_model") not in (None, first_model)
    return answer.get("x_out_of_scope") is True and not escalated and not is_catch_all(str(answer.get("choice")))
