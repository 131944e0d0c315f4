"""Engines, which answer an evaluation's requests with a model in this process or on a server."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from schema_head.model.spec import Choice
from schema_head.protocol import SetupError, Text
from schema_head.scoring.escalation import local_identity, remote_identity
from schema_head.scoring.outcomes import Body, Outcome, Reply
from schema_head.scoring.remote import RemoteScorer
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.settings import Settings


class LocalEngine:
    """Answers with a model in this process."""

    def __init__(self, scorer: HeadScorer) -> None:
        self.scorer, self.identity = scorer, local_identity(scorer.models[0])
        if scorer.escalation:
            self.identity["escalation"] = scorer.escalation.identity

    def was_trained_on(self, state: Text) -> bool:
        return any(model.was_trained_on(state) for model in self.scorer.loaded)

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        return self.scorer.outcomes(bodies)


@contextmanager
def local_engine(settings: Settings, choice: Choice | None = None) -> Iterator[LocalEngine]:
    """Loads the model on entry, and frees its memory on exit."""
    from schema_head.model.runtime import free_memory
    from schema_head.scoring.loading import load

    engine = LocalEngine(load(settings, choice))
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
        identity = remote_identity(self._server, response) | {"remote": True}
        if not identity["fingerprint"]:  # Then only its address tells one server's model from another's.
            identity["server"] = self._server.client.base_url.netloc.decode()
        return identity


class Engine(Protocol):
    identity: dict[str, Any]  # Equal only for the same answers. It holds `model`, `fingerprint` and `temperatures`.

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]: ...
