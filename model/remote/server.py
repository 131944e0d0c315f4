"""Finds out what a server is: which model it has, by which route that is read, and whether it answers."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from schema_head.model.fingerprint import fingerprint
from schema_head.model.remote.address import CHAT_ROUTE, SYSTEM_ONE_ROUTE, Address
from schema_head.model.remote.chat import Chat, likeliest
from schema_head.model.remote.client import INFO_ROUTE, Client
from schema_head.model.remote.faults import Fault
from schema_head.model.remote.reader import PROBE, TRIAL_STATE, Heard, Reader, identity_of
from schema_head.model.remote.routes import ALIAS, own_questions
from schema_head.model.remote.system_one import SystemOne
from schema_head.model.settings import Calling
from schema_head.protocol import RequestError, SetupError, listed, parse_request

MODELS_ROUTE = "/v1/models"
TRIAL_RETRIES = 2  # A mistyped address should not take minutes to find.
LOW_MASS = 0.5
LOW_MASS_WARNING = (
    "On a trial question this model gave Yes and No only {:.0%} of its probability, so its answers may mean little."
)

# Engines, by the `owned_by` of their listed models.
_REFUSE_LONG_PROMPTS = ("llamacpp", "vllm", "sglang")
_ANSWER_TO_ANY_NAME = ("llamacpp", "sglang")
# What a chat request is tried with, until the engine takes it.
_LIST_LENGTHS = (100, 20)
_NO_THINKING: dict[str, Any] = {"chat_template_kwargs": {"enable_thinking": False}}
_SWITCHES: tuple[dict[str, Any], ...] = (_NO_THINKING | {"reasoning_effort": "none"}, _NO_THINKING, {})


@dataclass(frozen=True)
class Server:
    """A server's model that has answered a trial request."""

    client: Client
    model: str  # The name to send.
    reader: Reader
    identity: dict[str, Any]  # What its answer said of it.
    entry: Mapping[str, Any]  # What the server's list says of it.
    warnings: tuple[str, ...] = ()
    questions: dict[str, Any] = field(default_factory=dict)  # All that it answers, if it does not answer any.
    text_columns: tuple[str, ...] = ()
    reads_images: bool = False

    @property
    def ours(self) -> bool:
        """Whether it is Schema Head."""
        return bool(self.identity["fingerprint"])

    @property
    def context_length(self) -> int | None:
        given = self.entry.get("max_model_len") or self._meta.get("n_ctx")
        return given if isinstance(given, int) else None

    @property
    def _meta(self) -> Mapping[str, Any]:
        return meta if isinstance(meta := self.entry.get("meta"), dict) else {}

    def fingerprint(self, identity: Mapping[str, Any]) -> str:
        """Hashes all that the server tells of the model's weights, and how it is read. The address has no part."""
        name = None if identity["fingerprint"] else str(identity["model"]).removesuffix(":latest")
        weights = [self.entry.get("root"), self._meta.get("n_params"), self._meta.get("size")]
        facts = [self.reader.name, {**identity, "model": name}, weights]
        return fingerprint(json.dumps(facts, sort_keys=True), [], [])


def connect(address: Address, calling: Calling) -> Server:
    """Tries the model at an address. Whatever is wrong raises a SetupError that names it."""
    client = Client(address, calling)
    try:
        return client.run(_connect(client, min(TRIAL_RETRIES, calling.retries)))
    except Fault as error:
        if error.status != 503 or calling.retries <= TRIAL_RETRIES:
            raise
    return client.run(_connect(client, calling.retries))  # It is there, and is still loading its model.


async def _connect(client: Client, retries: int) -> Server:
    address, entries = client.address, _entries(await client.page(MODELS_ROUTE, retries))
    model = address.model or _only_model(address, list(entries))
    entry = entries.get(model) or next((one for one in entries.values() if model in (one.get("aliases") or ())), {})
    has = f" It lists {listed(entries)}." if entries else ""
    unknown = f"{address.root} has no model {model!r}.{has} Name one as in {address.root}#NAME."
    if not entry and any(one.get("owned_by") in _ANSWER_TO_ANY_NAME for one in entries.values()):
        raise SetupError(unknown)
    tried = []
    routes = {SYSTEM_ONE_ROUTE: _by_system_one, CHAT_ROUTE: _by_chat}
    for route in [CHAT_ROUTE] if address.chat else routes:
        try:
            return await routes[route](client, model, entry, retries)
        except RequestError as error:
            if error.status != 422:  # Which is how Ollama answers for a chat model on the first route.
                raise SetupError(f"{address.root} failed its trial request: {error}") from None
            tried.append(f"{route}: {error}")
        except Fault as error:
            if error.refusal and error.refusal.lacks_model:
                raise SetupError(f"{unknown} ({error.refusal})") from None
            if not (error.refusal and error.refusal.lacks_route):
                raise
            tried.append(f"{route}: {error.refusal}")
    raise SetupError(f"{address.root} answered no trial request. {'; '.join(tried)}")


def _entries(page: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The listed models by name, from OpenAI's form of the list and from TypeSafe's."""
    found: dict[str, Mapping[str, Any]] = {}
    for part, key in (("data", "id"), ("models", "name")):
        for entry in given if isinstance(given := page.get(part), list) else ():
            if isinstance(entry, dict) and isinstance(entry.get(key), str):
                found.setdefault(entry[key], entry)
    return found


def _only_model(address: Address, names: Sequence[str]) -> str:
    if not names or ALIAS in names:
        return ALIAS
    if len(names) > 1:
        raise SetupError(f"{address.root} has several models: {listed(names)}. Name one, as in {address}#{names[0]}")
    return names[0]


async def _trial(reader: Reader, questions: Mapping[str, Any], retries: int) -> Heard:
    call, *_ = reader.calls(parse_request({"state": TRIAL_STATE, "questions": questions}))
    return await call.send(retries)


async def _by_system_one(client: Client, model: str, entry: Mapping[str, Any], retries: int) -> Server:
    questions, columns = await own_questions(client, model)
    heard = await _trial(SystemOne(client, model, ours=bool(questions)), questions or PROBE, retries)
    identity, p = identity_of(heard.received.body, model), np.exp(next(iter(heard.logits.values())))
    ours = bool(identity["fingerprint"])
    rounds = not ours and np.allclose(p, p.round(2), rtol=0, atol=1e-8)
    images = ours and (await client.page(INFO_ROUTE, retries)).get("has_image_understanding") is True
    # Asked by an alias, ours would hand some texts to another of its models.
    reader = SystemOne(client, str(identity["model"]) if ours else model, ours, rounds)
    return Server(client, model, reader, identity, entry, (), questions, columns, images)


async def _by_chat(client: Client, model: str, entry: Mapping[str, Any], retries: int) -> Server:
    known = entry.get("owned_by") in _REFUSE_LONG_PROMPTS
    tries = list(product(_SWITCHES[1:] if known else _SWITCHES, _LIST_LENGTHS))
    while True:
        switches, length = tries.pop(0)
        reader = Chat(client, model, {"top_logprobs": length, **switches}, length, may_cut=not known)
        try:
            heard = await _trial(reader, PROBE, retries)
        except RequestError as error:
            if error.status != 422 or not tries:
                raise
        else:
            response, mass = heard.received.body, float(np.exp(next(iter(heard.logits.values()))).sum())
            warnings = (LOW_MASS_WARNING.format(mass),) * (mass < LOW_MASS)
            reader = replace(reader, listed=len(likeliest(response)))  # It may list fewer than were asked for.
            return Server(client, model, reader, identity_of(response, model), entry, warnings)
