"""The engine of --url: a server that does all of the scoring. It imports nothing that loads a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from schema_head.model.remote.address import parse_address
from schema_head.model.remote.client import Client
from schema_head.model.remote.reader import identity_of, routed_from
from schema_head.model.remote.routes import ALIAS
from schema_head.model.settings import Calling
from schema_head.protocol import SetupError
from schema_head.render.prose import closed
from schema_head.scoring.outcomes import Body, Outcome, Reply
from schema_head.scoring.remote import RemoteScorer

RESUMES = "{} Once that is mended, the same command resumes."


class RemoteEngine:
    tags, runs_here = None, False

    def __init__(self, server: RemoteScorer) -> None:
        self.server, self.name = server, server.model

    def questions(self) -> dict[str, Any]:
        return self.server.own[0]

    def text_columns(self) -> Sequence[str]:
        return self.server.own[1]

    @contextmanager
    def opened(self, questions: Mapping[str, Any]) -> Iterator[Self]:
        """Tries the server, with these questions if it answers only its own."""
        if not (trial := self.server.trial() or self.server.trial(questions)):
            url = self.server.client.address.root
            raise SetupError(f"The model at {url} answers only its own questions. Give them as --questions.")
        self.identity = self._identity_of(trial.response)
        yield self

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        try:
            for index, outcome in self.server.outcomes(bodies):
                response = outcome.response if isinstance(outcome, Reply) else None
                routed = response and routed_from(response) == self.identity["model"]
                if response and not routed and (now := self._identity_of(response)) != self.identity:
                    url = self.server.client.address.root
                    raise SetupError(f"The model at {url} changed during the run, from {self.identity} to {now}.")
                yield index, outcome
        except SetupError as error:
            raise SetupError(RESUMES.format(closed(str(error)))) from None

    def _identity_of(self, response: dict[str, Any]) -> dict[str, Any]:
        return placed(identity_of(response, self.name), self.server.client)


def placed(identity: dict[str, Any], client: Client) -> dict[str, Any]:
    """The identity of a server's model as it is stored. Without a fingerprint, only its address tells it apart."""
    return identity | {"remote": True} | ({} if identity["fingerprint"] else {"server": client.address.host})


def engines_at(url: str, names: Sequence[str] | None, calling: Calling) -> list[RemoteEngine]:
    client = Client(parse_address(url), calling)
    return [RemoteEngine(RemoteScorer(client, name)) for name in names or [client.address.model or ALIAS]]
