"""What answers an evaluation's records, and the one that does it in this process."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from model.trained_states import read_trained_states, state_hash
from render.errors import RequestError
from scoring.settings import Settings

if TYPE_CHECKING:
    from scoring.scorer import HeadScorer, Plan

Body = dict[str, Any]

TRAINED_WARNING = "The model was trained on this row's text, so the figures flatter it. Measure it on other rows."


@dataclass(frozen=True)
class Reply:
    response: dict[str, Any]
    latency_ms: float


Outcome = Reply | RequestError  # An error here is one row's own. Anything worse raises.


class Engine(Protocol):
    @property
    def identity(self) -> dict[str, Any]:
        """Equal only for engines that give the same answers. It holds `model`, `fingerprint` and `temperatures`."""

    def answer(self, bodies: Sequence[Body], advance: Callable[[int], None]) -> list[Outcome]: ...


class LocalEngine:
    def __init__(self, scorer: "HeadScorer") -> None:
        self._scorer = scorer
        model = scorer.models[0]
        self._trained = read_trained_states(model.root)
        self.identity = {
            "model": model.name,
            "fingerprint": model.fingerprint,
            "temperatures": dict(model.temperatures),
            "dtype": model.info()["dtype"],
        }

    def answer(self, bodies: Sequence[Body], advance: Callable[[int], None]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        places: dict[Plan, int] = {}
        for index, body in enumerate(bodies):
            try:
                places[self._scorer.plan(body)] = index
            except RequestError as error:
                outcomes[index] = error
                advance(1)
        for batch in self._scorer.batches(places):
            started = time.perf_counter()
            logits = self._scorer.run(batch)
            latency_ms = 1000 * (time.perf_counter() - started)
            for plan in batch:
                try:
                    outcomes[places[plan]] = Reply(self._marked(self._scorer.respond(plan, logits), plan), latency_ms)
                except RequestError as error:
                    outcomes[places[plan]] = error
            advance(len(batch))
        return [outcomes[index] for index in range(len(bodies))]

    def _marked(self, response: dict[str, Any], plan: "Plan") -> dict[str, Any]:
        if self._trained and state_hash(plan.request.state) in self._trained:
            response["metadata"]["x_warnings"].append(TRAINED_WARNING)
        return response

    def release(self) -> None:
        del self._scorer


@contextmanager
def local_engine(settings: Settings) -> Iterator[Engine]:
    """The model is loaded on entry, and its memory is free again on exit."""
    from model.runtime import free_memory
    from scoring.loading import load

    engine = LocalEngine(load(settings))
    try:
        yield engine
    finally:
        engine.release()
        free_memory()
