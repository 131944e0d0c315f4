"""What answers an evaluation's records, and what identifies it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from schema_head.evaluation.predictions import TRAINED_WARNING
from schema_head.model.trained_states import read_trained_states, state_hash
from schema_head.protocol import SetupError
from schema_head.scoring.outcomes import Body, Outcome, Reply
from schema_head.scoring.remote import RemoteScorer
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.settings import Settings


class LocalEngine:
    """`identity` is equal only for the same answers. It holds `model`, `fingerprint` and `temperatures`."""

    def __init__(self, scorer: HeadScorer) -> None:
        self.scorer, model, info = scorer, scorer.models[0], scorer.models[0].info
        self._trained = read_trained_states(model.root)
        facts = {"fingerprint": info.fingerprint, "temperatures": dict(info.temperatures), "dtype": info.dtype}
        self.identity: dict[str, Any] = {"model": model.name, **facts}
        if scorer.escalation:
            self.identity["escalation"] = scorer.escalation.identity

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        for index, outcome in self.scorer.outcomes(bodies := list(bodies)):
            if self._trained and isinstance(outcome, Reply) and state_hash(bodies[index]["state"]) in self._trained:
                outcome.response["metadata"]["x_warnings"].append(TRAINED_WARNING)
            yield index, outcome


@contextmanager
def local_engine(settings: Settings) -> Iterator[LocalEngine]:
    """The model is loaded on entry, and its memory is free again on exit."""
    from schema_head.model.runtime import free_memory
    from schema_head.scoring.loading import load

    engine = LocalEngine(load(settings))
    try:
        yield engine
    finally:
        del engine.scorer
        free_memory()


class RemoteEngine:
    def __init__(self, server: RemoteScorer, questions: Mapping[str, Any]) -> None:
        self._server = server
        if not (trial := server.trial() or server.trial(questions)):
            raise SetupError(f"The model at {server.url} answers only its own questions. Give them as --questions.")
        self.identity = self._identity_of(trial.response)

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        try:
            for index, outcome in self._server.outcomes(bodies):
                if isinstance(outcome, Reply) and (now := self._identity_of(outcome.response)) != self.identity:
                    url = self._server.url
                    raise SetupError(f"The model at {url} changed during the run, from {self.identity} to {now}.")
                yield index, outcome
        except SetupError as error:
            raise SetupError(f"{error} Once that is mended, the same command resumes.") from None

    def _identity_of(self, response: dict[str, Any]) -> dict[str, Any]:
        metadata = response.get("metadata") or {}
        fingerprint = metadata.get("x_fingerprint")
        return {
            "model": response.get("model") or self._server.model,
            "fingerprint": fingerprint,
            "temperatures": metadata.get("temperature_by_type") or {},
            # Without a fingerprint, only its address tells one server's model from another's.
            **({} if fingerprint else {"server": self._server.client.base_url.netloc.decode()}),
        }


class Engine(Protocol):
    identity: dict[str, Any]

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]: ...
