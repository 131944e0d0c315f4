"""An earlier run of the graders: its verdicts on rows that are unchanged, and what has changed since."""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from schema_head.data.outputs import RUN_FILE
from schema_head.evaluation.folder import PREDICTIONS_FILE, read_identity
from schema_head.evaluation.identity import differences
from schema_head.evaluation.predictions import Part, parts_of, read_predictions
from schema_head.evaluation.rates import Marks, marks_of
from schema_head.evaluation.thresholds import RISK, binomial_tail
from schema_head.protocol import SetupError

# What pairs two rows, from the surest. Among rows with one question, those that are unchanged find each other first.
_MATCHES: tuple[Callable[[Marks], object], ...] = (
    lambda row: row.own_id,
    lambda row: (row.question, *row.digests) if row.digests else None,
    lambda row: row.question,
)


class Baseline:
    def __init__(self, folder: Path, stamps: Mapping[str, str]) -> None:
        """Reads the run in `folder`. `stamps` identify today's graders, by their questions' ids."""
        self.folder, self._path = folder, folder / PREDICTIONS_FILE
        if not ((folder / RUN_FILE).is_file() and self._path.is_file()):
            raise SetupError(f"--baseline {folder} is not the --output of a run with one model.")
        self._model = read_identity(folder / RUN_FILE).get("model", {})
        if not self._model.pop("grader", None):
            raise SetupError(f"--baseline {folder} is not a run of a grader.")
        self._places: dict[tuple[str, str], int] = {}  # By question id and digest, where the verdict's line begins.
        self._rows: list[Marks] = []
        self._shared: set[str] = set()
        with self._path.open("rb") as file:
            for place, line in zip(accumulate(map(len, file), initial=0), read_predictions(self._path), strict=False):
                for key, part in parts_of(line).items():
                    if part.answer and part.facts["by"] == stamps.get(key):
                        self._shared.add(key)
                        if not part.facts.get("escalation", {}).get("failed"):
                            self._places[key, part.facts["of"]] = place
                self._rows += [marks_of(line)] if "response" in line else []
        if not self._shared:
            raise SetupError(
                f"--baseline {folder} has no verdict of these graders as they are today. "
                "Grade its data again, with the same --grader, --questions and --cut-off as here."
            )

    def check_model(self, identity: Mapping[str, Any]) -> None:
        if changed := differences({"model": self._model}, json.loads(json.dumps({"model": identity}))):
            raise SetupError(
                f"--baseline {self.folder} was graded by {self._model.get('model')}, and this run differs in its "
                f"{changed[0]}. A change in the verdicts would say nothing of your system. Use the baseline's model, "
                "or grade its data again."
            )

    def part(self, key: str, digest: str) -> Part | None:
        """The stored verdict, if that grader saw the very same fields."""
        if (place := self._places.get((key, digest))) is None:
            return None
        with self._path.open("rb") as file:
            file.seek(place)
            stored = parts_of(json.loads(file.readline()))[key]
        return Part(stored.answer, stored.facts | {"reused": True})

    def compare(self, rows: Sequence[Marks], graders: Mapping[str, str]) -> dict[str, Any]:
        """The `baseline` of report.json. `graders` gives each one's question id."""
        pairs = sorted(self._pairs(rows), key=lambda pair: pair[1].index)
        return {
            "run": str(self.folder),
            "matched_rows": len(pairs),
            "new_rows": len(rows) - len(pairs),
            "missing_rows": len(self._rows) - len(pairs),
            "reused_verdicts": sum(row.reused for row in rows),
            "graders": {name: _change(pairs, key) for name, key in graders.items() if key in self._shared},
            "not_compared": [name for name, key in graders.items() if key not in self._shared],
        }

    def _pairs(self, rows: Sequence[Marks]) -> Iterator[tuple[Marks, Marks]]:
        old, new = list(self._rows), list(rows)
        for match in _MATCHES:
            waiting: dict[object, deque[Marks]] = defaultdict(deque)
            for row in old:
                waiting[match(row)].append(row)
            left = []
            for row in new:
                if (sign := match(row)) and waiting[sign]:
                    yield waiting[sign].popleft(), row
                else:
                    left.append(row)
            old, new = sorted((row for own in waiting.values() for row in own), key=lambda row: row.index), left


def _change(pairs: Sequence[tuple[Marks, Marks]], key: str) -> dict[str, Any]:
    """The rows whose verdict changed, and McNemar's exact test of whether they lean one way by more than chance."""
    both = [(old.passes(key), new.passes(key), new) for old, new in pairs if key in old.p and key in new.p]
    worse, better = ([row for was, now, row in both if was != now == side] for side in (False, True))
    count = len(worse) + len(better)
    p = min(1.0, 2 * binomial_tail(min(len(worse), len(better)), count, 0.5)) if count else 1.0
    return {
        "compared": len(both),
        "passed_before": sum(was for was, _, _ in both),
        "passed_now": sum(now for _, now, _ in both),
        "newly_failing": [{"index": row.index, "id": row.id} for row in worse],
        "newly_passing": [{"index": row.index, "id": row.id} for row in better],
        "p_value": p,
        "beyond_chance": p < RISK,
    }
