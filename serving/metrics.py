"""Prometheus metrics. Every label's values come from the server's set-up, never from a caller."""

from collections.abc import Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from schema_head.scoring.routing import UNREADABLE
from schema_head.scoring.served import ServedModel
from schema_head.serving.access import Entry
from schema_head.serving.answer_metrics import AnswerMetrics

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self, served: Sequence[ServedModel]) -> None:
        self._models, self._registry = [model.name for model in served], (registry := CollectorRegistry())
        self._keyed = CollectorRegistry()
        self.answers = AnswerMetrics(served, registry, self._keyed)
        ProcessCollector(registry=registry)
        own: dict[str, Any] = {"namespace": "schema_head", "registry": registry}
        self._requests = Counter("requests", "Requests answered.", ["route", "model", "status"], **own)
        self._latency = Histogram("request_seconds", "Time to a scored answer.", ["model"], buckets=_SECONDS, **own)
        self._tokens = Counter("input_tokens", "Tokens of scored requests.", ["model"], **own)
        self._batches = Histogram("batch_requests", "Requests in a batch.", ["model"], buckets=_SIZES, **own)
        self._waiting = Gauge("queue_requests", "Requests accepted and not yet answered.", ["model"], **own)
        self._backlog = Gauge("queue_seconds", "The time that they are estimated to need.", ["model"], **own)
        self._escalated = Counter("escalated_questions", "Questions that the second model answered.", ["model"], **own)
        self._unescalated = Counter("escalation_failures", "Requests that it failed or was late for.", ["model"], **own)
        self.lost_lines = Counter("log_lines_lost", "Log lines dropped because nothing read them.", **own)
        self.lost_answers = Counter("answer_lines_lost", "Lines that --log-answers could not write.", **own)
        for model in self._models:
            for metric in (self._latency, self._tokens, self._batches):
                metric.labels(model)

    def request(self, entry: Entry) -> None:
        self._requests.labels(entry.route, entry.model or "", entry.status).inc()
        if entry.error == UNREADABLE and entry.model:
            self.answers.unreadable.labels(entry.model).inc()
        if entry.input_tokens is not None:
            self._latency.labels(entry.model).observe(entry.ms / 1000)
            self._tokens.labels(entry.model).inc(entry.input_tokens)
        if entry.escalated is not None:
            self._escalated.labels(entry.model).inc(entry.escalated)
            self._unescalated.labels(entry.model).inc(not entry.escalated)

    def batch(self, model: str, requests: int) -> None:
        self._batches.labels(model).observe(requests)

    def page(self, queued: Sequence[tuple[str, float]], *, has_key: bool) -> bytes:
        """Returns the text of /metrics. `queued` has each waiting request's model and estimated seconds."""
        for model in self._models:
            own = [seconds for name, seconds in queued if name == model]
            self._waiting.labels(model).set(len(own))
            self._backlog.labels(model).set(sum(own))
        return generate_latest(self._registry) + (generate_latest(self._keyed) if has_key else b"")
