"""How a run's answers differ from earlier ones, where neither needs labels, and whether that is more than chance."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from schema_head.data.answer_logs import is_log
from schema_head.data.objects import json_items
from schema_head.data.outputs import RUN_FILE
from schema_head.evaluation.folder import PREDICTIONS_FILE, read_identity
from schema_head.evaluation.predictions import read_predictions
from schema_head.evaluation.significance import beyond_chance, rank_test, share_test
from schema_head.evaluation.summaries import Summary, share
from schema_head.model.remote.reader import routed_from
from schema_head.protocol import SetupError
from schema_head.scoring.routing import UNREADABLE
from schema_head.scoring.scope import is_void

CONFIDENCE, OUT_OF_SCOPE, ANSWER, UNREAD = "confidence", "out_of_scope", "answer", "unreadable"
SHOWN_LINES = 20

_WORDS = {CONFIDENCE: "mean confidence", OUT_OF_SCOPE: "out of scope", UNREAD: "Texts that the model cannot read"}


@dataclass
class _Answers:
    """What was answered to one question."""

    tops: "array[float]" = field(default_factory=lambda: array("d"))
    counts: Counter[str] = field(default_factory=Counter)  # Of the answers that are not void.
    scoped: Counter[bool] = field(default_factory=Counter)  # By whether the text is out of scope.


@dataclass
class Traffic:
    questions: dict[tuple[str, str], _Answers] = field(default_factory=dict)  # By id and type.
    unread: Counter[bool] = field(default_factory=Counter)  # The rows, by whether the model could not read them.
    fingerprints: set[object] = field(default_factory=set)

    def add(self, response: Mapping[str, Any]) -> None:
        for key, answer in response["answers"].items():
            noul = answer.get("noul")
            shares = answer["probabilities"] if noul is None else {"true": noul, "false": 1 - noul}
            own, best = (
                self.questions.setdefault((key, answer["type"]), _Answers()),
                max(shares, key=shares.__getitem__),
            )
            own.tops.append(shares[best])
            if not is_void(answer, response.get("model")):
                own.counts[str((answer.get("legend") or {}).get(best) or best)] += 1
            if (outside := answer.get("x_out_of_scope")) is not None:
                own.scoped[outside] += 1


def of_run(lines: Iterable[Mapping[str, Any]], fingerprint: object) -> Traffic:
    traffic = Traffic(fingerprints={fingerprint})
    for line in lines:
        if response := line.get("response"):
            asked = {
                row["question"]: response["answers"][row["question"]] | {"type": row["type"]} for row in line["rows"]
            }
            traffic.add(response | {"answers": asked})
            traffic.unread[bool(routed_from(response))] += 1
        else:
            traffic.unread[line["error"]["code"] == UNREADABLE] += 1
    return traffic


def read_baseline(path: Path) -> Traffic:
    """The answers in an earlier run's folder, or those in a server's log."""
    if (path / RUN_FILE).is_file() and (path / PREDICTIONS_FILE).is_file():
        if "grader" in (model := read_identity(path / RUN_FILE).get("model", {})):
            raise SetupError(f"--baseline {path} is a run of graders. Give the same --grader here.")
        return of_run(read_predictions(path / PREDICTIONS_FILE), model.get("fingerprint"))
    if not (path.is_file() and is_log(path)):
        raise SetupError(
            f"--baseline {path} is neither the --output of a run with one model, nor a file of --log-answers."
        )
    traffic = Traffic()
    for item in json_items(path, "utf-8"):
        if isinstance(item.value, dict) and "answers" in item.value:  # The last line may be half written.
            traffic.add(item.value)
            traffic.fingerprints.add(item.value.get("fingerprint"))
    return traffic


def drift_report(path: Path, before: Traffic, now: Traffic) -> dict[str, Any]:
    """The `drift` of report.json."""
    shared = [key for key in now.questions if key in before.questions]
    measures = [
        {"question": key[0], **one} for key in shared for one in _measures(before.questions[key], now.questions[key])
    ]
    if before.unread and (before.unread[True] or now.unread[True]):  # A log does not hold what was refused.
        measures.append({"question": None, "measure": UNREAD, **_shares(before.unread, now.unread, True)})
    for one, moved in zip(measures, beyond_chance([one["p_value"] for one in measures]), strict=True):
        one["beyond_chance"] = moved
    return {
        "baseline": str(path),
        "same_model": now.fingerprints == before.fingerprints,
        "measures": sorted(measures, key=lambda one: one["p_value"]),
        "not_compared": sorted({key for key, _ in before.questions.keys() ^ now.questions.keys()}),
    }


def _measures(before: _Answers, now: _Answers) -> Iterator[dict[str, Any]]:
    old, new = np.array(before.tops), np.array(now.tops)
    sizes = {"n_before": len(old), "n_now": len(new), "p_value": rank_test(old, new)}
    yield {"measure": CONFIDENCE, "before": float(old.mean()), "now": float(new.mean()), **sizes}
    if before.scoped and now.scoped:
        yield {"measure": OUT_OF_SCOPE, **_shares(before.scoped, now.scoped, True)}
    for name in before.counts | now.counts if before.counts and now.counts else ():
        yield {"measure": ANSWER, "answer": name, **_shares(before.counts, now.counts, name)}


def _shares(before: Counter[Any], now: Counter[Any], name: object) -> dict[str, Any]:
    old, new = before.total(), now.total()
    p = share_test(before[name], old, now[name], new)
    return {"before": before[name] / old, "now": now[name] / new, "n_before": old, "n_now": new, "p_value": p}


def _name(one: Mapping[str, Any]) -> str:
    return ": ".join(filter(None, [one["question"], one.get("answer") or _WORDS.get(one["measure"])]))


def outcome(report: Mapping[str, Any]) -> Iterator[str]:
    """Sentences on what has moved, with the headline first. There are none without a baseline."""
    if not (drift := report.get("drift")):
        return
    measures, since = drift["measures"], f"since {drift['baseline']}"
    if moved := [one for one in measures if one["beyond_chance"]]:
        verb = "has" if len(moved) == 1 else "have"
        yield f"{len(moved)} of {len(measures)} figures {verb} moved beyond chance {since}."
        yield f"The clearest is {_name(moved[0])}, from {share(moved[0]['before'])} to {share(moved[0]['now'])}."
    elif measures:
        fewest = min(min(one["n_before"], one["n_now"]) for one in measures)
        yield f"Nothing has moved beyond chance {since}."
        points = min(100, round(200 / math.sqrt(fewest)))  # A move of this size from a half is found half of the time.
        yield f"With {fewest:,} rows, a share could move by some {points} points unnoticed."
    else:
        yield f"{drift['baseline']} has none of these questions, so nothing can be compared."
    if measures and not drift["same_model"]:
        yield "The baseline has answers of another model, so a move may come from the model and not from the texts."
    if measures and (others := drift["not_compared"]):
        yield f"Asked in only one of the two: {', '.join(others[:SHOWN_LINES])}{', ...' * (len(others) > SHOWN_LINES)}."


def tables(report: Mapping[str, Any], most: int | None = None) -> Iterator[Summary]:
    if measures := report.get("drift", {}).get("measures"):
        rows = [
            (_name(one), share(one["before"]), share(one["now"]), "yes" if one["beyond_chance"] else "no")
            for one in measures[:most]
        ]
        notes = (f"The report has all {len(measures)} figures.",) * (len(rows) < len(measures))
        yield Summary("Against the baseline", ("", "Before", "Now", "Beyond chance"), rows, notes)
