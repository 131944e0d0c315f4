"""Hands whole requests to a System One server, and takes its responses as they come."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from schema_head.model.remote import routes
from schema_head.model.remote.client import Client
from schema_head.model.remote.faults import Fault
from schema_head.model.remote.reader import PROBE, TRIAL_STATE
from schema_head.protocol import RequestError, SetupError
from schema_head.render.prose import closed
from schema_head.scoring.outcomes import Body, Outcome, Reply

BATCH_ROUTE, BATCH_REQUESTS = "/v1/batch", 64


@dataclass
class RemoteScorer:
    """A server that does all of the scoring itself. For one that only runs the model, see model/kinds/remote.py."""

    client: Client
    model: str

    @cached_property
    def own(self) -> tuple[dict[str, Any], tuple[str, ...]]:
        """A fixed-label model's questions, and the columns that it was trained on."""
        return self.client.run(routes.own_questions(self.client, self.model))

    def trial(self, questions: Mapping[str, Any] | None = None) -> Reply | None:
        """Sends one small request, to find a wrong address or key. None: the model takes only its own questions."""
        url = self.client.address.root
        try:
            outcome = self.client.run(self._ask({"state": TRIAL_STATE, "questions": questions or PROBE}))
        except Fault as error:
            if error.refusal and error.refusal.lacks_model:
                raise SetupError(f"{closed(str(error))} Name its model with --model.") from None
            if error.refusal and error.refusal.lacks_route:
                raise SetupError(
                    f"{closed(str(error))} For a chat model, give --model {url} in place of --url."
                ) from None
            raise
        if isinstance(outcome, RequestError) and (questions or outcome.code != "unknown_question"):
            raise SetupError(f"{url} refused a trial request: {outcome}")
        return outcome if isinstance(outcome, Reply) else None

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        """Yields each body's index and outcome, in order. A fault of the server raises, and drops the other calls."""
        every = list(bodies)
        # Only a fixed-label model is so quick that the calls themselves take much of the time.
        size = BATCH_REQUESTS if len(every) > 1 and self.own[0] else 1
        futures = [self.client.begin(self._ask_all(every[at : at + size])) for at in range(0, len(every), size)]
        try:
            yield from enumerate(outcome for future in futures for outcome in future.result())
        finally:
            for future in reversed(futures):
                future.cancel()

    async def _ask_all(self, bodies: Sequence[Body]) -> list[Outcome]:
        """Asks in one batch. What that leaves unanswered is asked alone, which finds its error or tries it again."""
        replies: dict[int, Outcome] = {}
        if len(bodies) > 1:
            with suppress(RequestError, Fault):
                batch = {"requests": [body | {"model": self.model} for body in bodies]}
                received = await self.client.post(BATCH_ROUTE, batch, retries=0)
                results, ms = received.body.get("results"), 1000 * (received.arrived - received.sent)
                for at, one in enumerate(results) if isinstance(results, list) and len(results) == len(bodies) else ():
                    if isinstance(one, dict) and "answers" in one:
                        replies[at] = Reply(one, ms)
        return [replies.get(at) or await self._ask(body) for at, body in enumerate(bodies)]

    async def _ask(self, body: Body) -> Outcome:
        try:
            received = await routes.ask(self.client, body | {"model": self.model}, self.client.calling.retries)
        except RequestError as error:
            return error
        return Reply(received.body, 1000 * (received.arrived - received.sent))
