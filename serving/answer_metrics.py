"""Prometheus metrics of what the models answer, which show when the traffic drifts."""

from collections.abc import Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram

from schema_head.protocol import Question, Request, Response, parse_questions
from schema_head.render.known import Known, is_catch_all, recognise
from schema_head.scoring.scope import is_void
from schema_head.scoring.served import ServedModel

CATCH_ALL = "(catch-all)"  # In place of its name, which the caller chose.

_TOP = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


class AnswerMetrics:
    def __init__(self, models: Sequence[ServedModel], public: CollectorRegistry, keyed: CollectorRegistry) -> None:
        """The labels' names go into `keyed`, since on a server with a key they are for its holders alone."""
        own: dict[str, Any] = {"namespace": "schema_head", "registry": public}
        self._top = Histogram("top_probability", "Of each answer.", ["model", "type"], buckets=_TOP, **own)
        self._outside = Counter("out_of_scope", "Texts that were flagged as out of scope.", ["model"], **own)
        self.unreadable = Counter("unreadable", "Texts that the model refused or handed on.", ["model"], **own)
        names = ["model", "question", "label"]
        self._labels = Counter(
            "labels", "A fixed-label model's answers.", names, namespace="schema_head", registry=keyed
        )
        self._known = {model.name: _known(model) for model in models}
        for model, known in self._known.items():  # From zero, so that a first count shows as a rise.
            self.unreadable.labels(model)
            for key, entry in known.items():
                self._outside.labels(model)
                for label in entry.question.options:
                    self._labels.labels(model, key, label)

    def see(self, request: Request, answered: Response) -> None:
        if routed_from := answered.metadata.x_routed_from:
            self.unreadable.labels(routed_from).inc()
        answers = {key: dict(answer) for key, answer in answered.answers.items()}
        if any(answer.get("x_out_of_scope") for answer in answers.values()):
            self._outside.labels(answered.model).inc()
        for key, answer in answers.items():
            question = request.questions[key]
            label, top = max(question.shares(answer).items(), key=lambda pair: pair[1])
            # A second model on another server may answer under a name that it chose itself.
            model = answer["x_model"] if answer["x_model"] in self._known else answered.model
            self._top.labels(model, question.type).observe(top)
            if self._known[answered.model] and not is_void(answer, answered.model):
                self._count(answered.model, key, question, label)

    def _count(self, model: str, key: str, asked: Question, label: str) -> None:
        """Counts a label under the trained question's id, whatever the caller named it."""
        name, _ = recognise(key, asked, known := self._known[model])
        own = label in known[name].question.options
        if own or is_catch_all(label):
            self._labels.labels(model, name, label if own else CATCH_ALL).inc()


def _known(model: ServedModel) -> dict[str, Known]:
    if manifest := model.spec.manifest:
        return manifest.questions
    # One on another server has told only its questions. Its own checks have passed the request already.
    questions = parse_questions(model.info.questions) if model.info.questions else {}
    return {key: Known(question=question, scope_line=1) for key, question in questions.items()}
