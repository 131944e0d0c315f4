"""A model on another server. That server gives each rotation's logits, and all else is done here."""

import asyncio
import logging
import math
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import date

import numpy as np

from schema_head.model.kinds import Engines
from schema_head.model.predictor import UNCALIBRATED, Info, Logits, Pause, Remarks, Told, no_pause
from schema_head.model.remote.chat import Chat
from schema_head.model.remote.reader import PROBE, TRIAL_STATE, Call, Heard, identity_of, metadata_of
from schema_head.model.remote.server import MODELS_ROUTE, Server
from schema_head.model.spec import Spec
from schema_head.protocol import Array, Request, check_work, parse_request
from schema_head.render.blocks import Encoded
from schema_head.render.chat import MOST_TOKENS

CHARACTERS_A_TOKEN = 4  # An estimate, until the server has counted.
PAUSE_SECONDS = 0.1
CHANGED = "The engine's model is not the one that it had at the start, so temperatures and thresholds may not fit it."

_log = logging.getLogger("schema_head")


@dataclass(frozen=True, eq=False, kw_only=True)
class _Calls(Encoded):
    request: Request
    calls: tuple[Call, ...]


class RemotePredictor:
    """Asks a server. `begin` does not wait, so that many requests are there at once and local models run meanwhile."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.info = Info(
            description="A model on another server.",
            release_date=date.today(),
            fingerprint=server.fingerprint(server.identity),
            label_scheme=server.reader.name,
            context_length=server.context_length or MOST_TOKENS,
            device="remote",
            dtype=str(server.identity.get("dtype", "unknown")),
            reads_images=server.reads_images,
            warnings=server.warnings,
            uncalibrated=UNCALIBRATED if isinstance(server.reader, Chat) else "",
            questions=server.questions,
        )

    def encode(self, request: Request, max_work: int | None = None) -> Encoded:
        calls, tokens = [], 0
        for call in self.server.reader.calls(request):
            check_work(tokens := tokens + math.ceil(call.characters / CHARACTERS_A_TOKEN), max_work)
            calls.append(call)
        return _Calls((), max(tokens, 1), request=request, calls=tuple(calls))

    def cost(self, batch: Sequence[Encoded]) -> int:
        return sum(encoded.input_tokens for encoded in batch)

    def logits(self, batch: Sequence[Encoded], *, pause: Pause = no_pause) -> Logits:
        future = self.begin(batch)
        try:
            while not wait([future], PAUSE_SECONDS).done:
                pause()
            return future.result()
        finally:
            future.cancel()

    def begin(self, batch: Sequence[Encoded], *, retry: bool = True) -> Future[Logits]:
        """Starts the calls. The future raises RequestError or Fault, and cancelling it hangs up on the server."""
        client, own = self.server.client, [encoded for encoded in batch if isinstance(encoded, _Calls)]
        return client.begin(self._answer(own, client.calling.retries if retry else 0))

    def check(self, *, thorough: bool) -> Future[object]:
        """Starts to find out whether the server is there, or if `thorough`, whether its model answers a trial."""
        request = parse_request({"state": TRIAL_STATE, "questions": self.info.questions or PROBE})

        async def attempt() -> object:
            if thorough:
                return await next(self.server.reader.calls(request)).send(0)
            return await self.server.client.page(MODELS_ROUTE)

        return self.server.client.begin(attempt())

    async def _answer(self, batch: Sequence[_Calls], retries: int) -> Logits:
        heard: dict[int, Heard] = {}
        waiting = iter([call for encoded in batch for call in encoded.calls])

        async def work() -> None:
            for call in waiting:
                heard[id(call)] = await call.send(retries)

        # No more of its calls wait at the client than can run, so a large request takes turns with the others.
        count = min(self.server.client.calling.concurrency, sum(len(encoded.calls) for encoded in batch))
        workers = [asyncio.create_task(work()) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        own = {encoded: [heard[id(call)] for call in encoded.calls] for encoded in batch}
        times = [moment for one in heard.values() for moment in (one.received.sent, one.received.arrived)]
        return Logits(
            {encoded: _rows(encoded.request, answers) for encoded, answers in own.items()},
            1000 * (max(times) - min(times)) if times else 0.0,
            0.0,
            {encoded: self._remarks(encoded.request, answers) for encoded, answers in own.items() if answers},
        )

    def _remarks(self, request: Request, heard: Sequence[Heard]) -> Remarks:
        identity = identity_of(heard[0].received.body, self.server.model)
        said = [metadata_of(one.received.body) for one in heard]
        further = [one.get("x_escalation") for one in said]
        told = Told(
            identity,
            self.server.fingerprint(identity),
            trained=any(one.get("x_trained") is True for one in said),
            unescalated=any(isinstance(second, dict) and second.get("failed") for second in further),
        )
        scores = {key: score for one in reversed(heard) for key, score in one.scope_scores.items()}
        warnings = [*dict.fromkeys(warning for one in heard for warning in one.warnings)]
        return Remarks(
            {place: scores[key] for place, key in enumerate(request.questions) if key in scores},
            warnings + [CHANGED] * (told.fingerprint != self.info.fingerprint),
            sum(one.tokens or 0 for one in heard) or None,
            told,
        )


def _rows(request: Request, heard: Sequence[Heard]) -> list[Array]:
    """Each question's logits as [rotations, options]. An order that could not be shown repeats the first."""
    found, rows = {shown: logits for one in heard for shown, logits in one.logits.items()}, []
    for key, question in request.questions.items():
        first = found.get((key, question.rotation(0)), np.zeros(1))  # A lone option is not asked about.
        orders = map(question.rotation, range(request.options.permutations))
        rows.append(np.array([found.get((key, order), first) for order in orders]))
    return rows


def recognises(spec: Spec) -> bool:
    return spec.server is not None


def load(spec: Spec, engines: Engines) -> RemotePredictor:
    assert spec.server
    for warning in spec.server.warnings:
        _log.warning(warning)
    return RemotePredictor(spec.server)
