"""A retrieved context, which is one text or a list of chunks."""

import ast
import re
from contextlib import suppress

from pydantic import TypeAdapter

from schema_head.protocol import Text

_CHUNKS = TypeAdapter(list[str])


def chunks(context: Text) -> Text:
    """Parses a context that is a list of chunks saved as JSON or Python text. Any other is returned as it is."""
    if isinstance(context, str) and re.fullmatch(r"""\[\s*(['"].*['"]\s*)?\]""", context.strip(), re.DOTALL):
        with suppress(ValueError):
            return [*_CHUNKS.validate_json(context)]
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return [*_CHUNKS.validate_python(ast.literal_eval(context.strip()))]
    return context
