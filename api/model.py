"""A model in this process or behind a URL, asked the same questions about many rows."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError
from tqdm import tqdm

from schema_head.api.awaiting import awaitable, while_awaited
from schema_head.api.predictions import Prediction, Predictions
from schema_head.api.values import plain, rows_of, state_of
from schema_head.data.inputs import read_questions
from schema_head.model.folder import QUESTIONS_FILE
from schema_head.model.remote.address import parse_address
from schema_head.model.settings import Calling, is_url
from schema_head.model.spec import choose
from schema_head.protocol import Answer, Question, RequestError, SetupError, parse_request
from schema_head.scoring import loading
from schema_head.scoring.outcomes import Body, Outcome, warnings_of
from schema_head.scoring.remote import RemoteScorer
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.settings import Settings

CHUNK_ROWS = 256  # They are encoded together, and batched by length.
QUIET_SECONDS = 2.0  # Shorter work shows no progress.

_ANSWER: TypeAdapter[Answer] = TypeAdapter(Answer)
_log = logging.getLogger("schema_head")


class Model:
    """A loaded model, or a server's. Get one from `load`. It may be called from several threads."""

    def __init__(self, name: str, answerer: HeadScorer | RemoteScorer, questions: Mapping[str, Any] | None) -> None:
        self._name, self._answerer, self._questions = name, answerer, questions

    def __repr__(self) -> str:
        return f"<Model {self._name}>"

    def predict(
        self,
        states: Iterable[object],
        questions: Mapping[str, Any] | None = None,
        *,
        permutations: int = 1,
        read_all: bool | None = None,
        evidence: bool = False,
        progress: bool = True,
    ) -> Predictions:
        """Answers the questions about each text of a list or series, or each row of a data frame.

        `questions` is a request's, by default those that the model was trained on. Bad questions raise RequestError.
        A bad row gets an error of its own, and the others are scored. A long state is read whole, unless `read_all`
        is False.
        """
        if questions is None and not (questions := self._questions):
            raise RequestError("invalid_request", f"{self._name} comes with no questions. Give some.", "questions")
        shared = {"questions": plain(questions, ("questions",))}
        # Not every server knows these, so they are sent only where they matter.
        options = {"permutations": (permutations, 1), "read_all": (read_all, None), "evidence": (evidence, False)}
        if changed := {name: value for name, (value, usual) in options.items() if value != usual}:
            shared["options"] = plain(changed, ("options",))
        asked = parse_request({"state": "", **shared}).questions
        labels, rows = rows_of(states)

        done: dict[int, Prediction] = {}
        with tqdm(total=len(labels), unit="row", delay=QUIET_SECONDS, mininterval=1, disable=not progress) as bar:
            try:
                for place, outcome in self._outcomes(rows, shared):
                    done[place] = _prediction(outcome, asked, labels[place])
                    bar.update()
            except SetupError as error:  # The server is gone. What it answered is kept.
                if all(row.error for row in done.values()):
                    raise
                lost = RequestError("no_answer", str(error), status=503)
                done |= {at: _prediction(lost, asked, label) for at, label in enumerate(labels) if at not in done}
        result = [done[place] for place in range(len(labels))]
        if errors := [row.error for row in result if row.error]:
            _log.warning("%d of %d rows were not scored. %s", len(errors), len(result), errors[0])
        if warned := [row.warnings[0] for row in result if row.warnings]:
            _log.warning("%d of %d rows have a warning. The first: %s", len(warned), len(result), warned[0])
        return Predictions(result, labels, asked)

    apredict = awaitable(predict)

    def _outcomes(self, rows: Iterable[object], shared: Body) -> Iterator[tuple[int, Outcome]]:
        remaining = enumerate(rows)
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            places, bodies = [], []
            for place, row in chunk:
                try:
                    bodies.append({"state": state_of(row), **shared})
                    places.append(place)
                except RequestError as error:
                    yield place, error
            for index, outcome in self._answer(bodies):
                if isinstance(outcome, RequestError) and outcome.path[:1] == ("questions",) and outcome.status < 500:
                    raise outcome  # Every row would get it.
                yield places[index], outcome

    def _answer(self, bodies: Iterable[Body]) -> Iterator[tuple[int, Outcome]]:
        return while_awaited(self._answerer.outcomes(bodies))


def _prediction(outcome: Outcome, questions: Mapping[str, Question], label: object) -> Prediction:
    if isinstance(outcome, RequestError):
        return Prediction({}, error=RequestError(outcome.code, f"Row {label}: {outcome}", outcome.path, outcome.status))
    try:
        answers = {}
        for key, question in questions.items():
            outcome.distribution(key, question, question.metric_keys)
            answers[key] = _ANSWER.validate_python(outcome.response["answers"][key])
    except RequestError as error:
        return _prediction(error, questions, label)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"The answer to {key!r} is malformed: {'.'.join(map(str, first['loc'][1:])) or 'type'}: {first['msg']}."
        return _prediction(RequestError("bad_response", fault), questions, label)
    return Prediction(answers, tuple(warnings_of(outcome.response)), _model=outcome.response.get("model"))


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    dtype: str = "auto",
    temperature_file: str | os.PathLike[str] | None = None,
    served_model: str | None = None,
    api_key: str | None = None,
) -> Model:
    """Loads a model: what --model takes, by default `large`. That may be another server's URL[#MODEL].

    `device` and `dtype` are for a model in this process. `served_model` picks one of a server's models, as #MODEL
    does, and `api_key` is its key. Without one, a Schema Head server is sent $SCHEMA_HEAD_API_KEY, and any other
    nothing. Whatever cannot be used raises ValueError.
    """
    if isinstance(model, str) and is_url(model):
        if (device, dtype) != ("auto", "auto"):
            raise SetupError("With a URL the server holds the model, so device and dtype do not apply.")
        if served_model and parse_address(model).model:
            raise SetupError("The URL names a model after its #, so leave served_model out.")
        url = f"{model.removesuffix('#')}#{quote(served_model)}" if served_model else model
        return _remote(url, Calling(api_key or "", lends_key=api_key is None), temperature_file)
    if (served_model, api_key) != (None, None):
        raise SetupError("served_model and api_key apply only to a URL, which begins with http:// or https://.")

    scorer, _ = loading.load_scorer(model=model, device=device, dtype=dtype, temperature_file=temperature_file)
    (served,) = scorer.models
    file = served.spec.root / QUESTIONS_FILE
    return Model(served.name, scorer, served.info.questions or (read_questions(file) if file.is_file() else None))


def _remote(url: str, calling: Calling, temperature_file: str | os.PathLike[str] | None) -> Model:
    """A server's model. Schema Head is handed whole requests, as it finds rotations and evidence in one call."""
    settings = Settings(model=[url], temperature_file=temperature_file, calling=calling)
    (spec,) = (choice := choose(settings)).models
    server = spec.server
    assert server
    whole = server.ours and not temperature_file
    answerer = RemoteScorer(server.client, server.model) if whole else loading.load(settings, choice)
    return Model(f"{spec.name} at {server.client.address.root}", answerer, server.questions)
