"""Refuses an option that stands outside the request's `options`, where it would have no effect."""

from collections.abc import Mapping

from schema_head.protocol.errors import RequestError

IN_OPTIONS = 'It belongs in the request\'s options, as in {{"state": ..., "options": {{"{}": ...}}}}.'

# The options that have an effect, by their letters alone, so that `readAll` and `read-all` are known too.
_OPTIONS = {
    name.replace("_", ""): name
    for name in ("read_all", "permutations", "evidence", "return_logprobs", "temperature", "temperature_scaling")
}
_HOLDERS = ("options", "option", "parameters", "params", "settings", "config", "extra_body")


def refuse_misplaced(fields: object, path: tuple[str, ...] = (), advice: str = IN_OPTIONS, *, depth: int = 1) -> None:
    """Raises if an option is among the fields, or inside one that could pass for `options`.

    `advice` is formatted with the option's name. Leave a request's own `options` and `temperature` out of `fields`.
    """
    for key, value in fields.items() if isinstance(fields, Mapping) else ():
        if option := _OPTIONS.get(str(key).lower().replace("_", "").replace("-", "")):
            # Null asks for nothing. Nor do the temperatures 0 and 1, which callers of generating models send unasked.
            if value is not None and not (option == "temperature" and value in (0, 1)):
                message = f"{'.'.join((*path, key))} is not read here. {advice.format(option)}"
                raise RequestError("invalid_request", message, (*path, key))
        elif depth and str(key).lower() in _HOLDERS:
            refuse_misplaced(value, (*path, key), advice, depth=depth - 1)


def unwrapped(body: object) -> object:
    """The request in `{"inputs": REQUEST}`, or the body itself if it is not wrapped."""
    if not (isinstance(body, dict) and "inputs" in body):
        return body
    refuse_misplaced(body, advice='It belongs in the request: {{"inputs": {{"options": {{"{}": ...}}, ...}}}}.')
    return body["inputs"]
