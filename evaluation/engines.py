"""Engines, which answer an evaluation's requests with a model in this process or on an engine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, Self

from schema_head.data.flags import column_names
from schema_head.data.inputs import read_questions
from schema_head.evaluation.url_engine import RESUMES, placed
from schema_head.model.folder import QUESTIONS_FILE
from schema_head.model.remote.faults import Fault
from schema_head.model.spec import Choice
from schema_head.protocol import SetupError, Text
from schema_head.render.prose import closed
from schema_head.scoring import loading
from schema_head.scoring.escalation import local_identity
from schema_head.scoring.outcomes import Body, Outcome, Reply
from schema_head.scoring.settings import Settings


class LocalEngine:
    """Scores in this process, with one --model. Its own questions, columns and tags are known before it is opened."""

    def __init__(self, settings: Settings, choice: Choice) -> None:
        self._settings, self._choice, (self._spec,) = settings, choice, choice.models
        self.name, self.tags = self._spec.name, self._spec.manifest.tags if self._spec.manifest else None
        self.runs_here = choice.runs_here

    def questions(self) -> dict[str, Any]:
        if self._spec.server:
            return self._spec.server.questions
        return read_questions(path) if (path := self._spec.root / QUESTIONS_FILE).is_file() else {}

    def text_columns(self) -> Sequence[str]:
        if self._spec.server:
            return self._spec.server.text_columns
        return column_names(self._spec.manifest.text_column) if self._spec.manifest else ()

    @contextmanager
    def opened(self, questions: Mapping[str, Any]) -> Iterator[Self]:
        """Loads the model on entry, and frees its memory on exit."""
        self.scorer = loading.load(self._settings, self._choice)
        self.identity = local_identity(self.scorer.models[0])
        if server := self._spec.server:
            self.identity["engine"] = placed(server.identity, server.client)
        if self.scorer.escalation:
            self.identity["escalation"] = self.scorer.escalation.identity
        try:
            yield self
        finally:
            del self.scorer
            if self.runs_here:
                from schema_head.model.runtime import free_memory  # A run on a server needs no torch.

                free_memory()

    def was_trained_on(self, state: Text) -> bool:
        return any(model.was_trained_on(state) for model in self.scorer.loaded)

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        try:
            for index, outcome in self.scorer.outcomes(bodies):
                own = isinstance(outcome, Reply) and outcome.response["model"] == self.name and outcome.response
                if own and self._spec.server and own["metadata"]["x_fingerprint"] != self.identity["fingerprint"]:
                    raise SetupError(RESUMES.format(f"The model at {self._spec.given} changed during the run."))
                yield index, outcome
        except Fault as error:
            raise SetupError(RESUMES.format(closed(str(error)))) from None


class Engine(Protocol):
    identity: dict[str, Any]  # Equal only for the same answers. It holds `model`, `fingerprint` and `temperatures`.

    def outcomes(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]: ...
