"""The content of report.json."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from schema_head.evaluation.labels import label_report, tag_report
from schema_head.evaluation.metrics import breakdown, group, spread
from schema_head.evaluation.results import Results, left_out
from schema_head.protocol import Tags


def build_report(results: Results, model: Mapping[str, Any], tags: Tags | None = None) -> dict[str, Any]:
    by_suite = group(results.measured, "suite")
    scopes = {key: {"n": n, "flagged": results.outside[key]} for key, n in results.scoped.items()}
    clean = results.clean
    optional = {
        "tags": tags and tag_report(clean, tags),
        "out_of_scope": scopes,
        "failed_escalations": results.unescalated,
    }
    return {
        "status": "complete_with_errors" if results.failed else "complete",
        "served_models": [model["model"]],
        "model": dict(model),
        "requested_records": results.rows,
        "attempted_requests": results.rows,
        "successful_requests": results.rows - len(results.failed),
        "errors": len(results.failed),
        "requested_questions": results.questions,
        "labelled_questions": len(results.graded),
        "labelled_rows": len({item.index for item in clean}),
        "left_out": left_out(results.rows, [results.graded], results.failed),
        "latency_ms": spread(np.fromiter(chain.from_iterable(results.latency_ms.values()), float)),
        "adapter_ms": spread(results.adapter_ms),
        "input_tokens_per_request": spread(results.input_tokens),
        "overall": breakdown(results.measured),
        "labels": label_report(clean),
        "suites": {
            suite: breakdown(by_suite.get(suite, [])) | {"latency_ms": spread(latency)}
            for suite, latency in sorted(results.latency_ms.items())
        },
        "rotation": {
            kind: {"n": n, "flip_rate": results.changed[kind] / n} for kind, n in sorted(results.rotated.items())
        },
        "warnings": dict(results.warnings.most_common()),
        "warned_rows": results.warned,
        "failures": results.failures,
        **{key: part for key, part in optional.items() if part},
    }
