"""The models that an evaluation compares, local or on a server: what each brings, and how it is opened."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from schema_head.data.flags import column_names
from schema_head.data.inputs import read_questions
from schema_head.evaluation.engines import Engine, RemoteEngine, local_engine
from schema_head.evaluation.folder import refuse_other_version, stored_models
from schema_head.model.folder import QUESTIONS_FILE
from schema_head.model.kinds import kind_of
from schema_head.model.spec import Choice, choose
from schema_head.scoring.remote import RemoteScorer
from schema_head.scoring.settings import Settings


class Local:
    def __init__(self, settings: Settings, choice: Choice) -> None:
        self._settings, self._choice, (self._spec,) = settings, choice, choice.models
        self.name, self.tags = self._spec.name, self._spec.manifest.tags if self._spec.manifest else None

    def questions(self) -> dict[str, Any]:
        return read_questions(path) if (path := self._spec.root / QUESTIONS_FILE).is_file() else {}

    def text_columns(self) -> Sequence[str]:
        return column_names(self._spec.manifest.text_column) if self._spec.manifest else ()

    def open(self, questions: Mapping[str, Any]) -> AbstractContextManager[Engine]:
        from schema_head.model.runtime import tune_process  # A run on a server needs no torch.

        tune_process()
        return local_engine(self._settings, self._choice)


class Remote:
    tags = None

    def __init__(self, server: RemoteScorer) -> None:
        self._server, self.name = server, server.model
        self.questions, self.text_columns = server.questions, server.text_columns

    def open(self, questions: Mapping[str, Any]) -> AbstractContextManager[Engine]:
        return nullcontext(RemoteEngine(self._server, questions))


def local_candidates(settings: Settings, output: Path) -> list[Local]:
    """One for each model of the flags. They are loaded one at a time, so all are checked now."""
    choice = choose(settings, stored_models(output))
    refuse_other_version(output, choice.models[0].fingerprint)  # Before gigabytes are downloaded in vain.
    for spec in choice.models[1:]:
        kind_of(spec)
    return [Local(settings, replace(choice, models=(spec,))) for spec in choice.models]
