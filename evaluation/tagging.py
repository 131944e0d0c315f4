"""How well a set of tags is found. Most tags are absent from most rows, so accuracy would flatter any model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from schema_head.evaluation.labels import confusions
from schema_head.evaluation.metrics import group
from schema_head.evaluation.results import Graded
from schema_head.protocol import Tags


def tag_report(items: Sequence[Graded], tags: Tags) -> dict[str, Any] | None:
    """None without labels. A tag that no row has, and that was never answered, is left out of the macro F1."""
    names = set(tags.names)
    own = [item for item in items if item.question in names]
    counts = np.array([_counts(members) for members in group(own, "question").values()]).reshape(-1, 2)
    if not len(counts := counts[counts[:, 1] > 0]):
        return None
    return {
        "column": tags.column,
        "rows": len({item.index for item in own}),
        "tags": len(counts),
        "micro_f1": float(2 * counts[:, 0].sum() / counts[:, 1].sum()),
        "macro_f1": float(np.mean(2 * counts[:, 0] / counts[:, 1])),
    }


def _counts(items: Sequence[Graded]) -> tuple[int, int]:
    """The tag's right finds; and the times that it was answered plus the times that it was gold."""
    pairs = confusions(items)
    return pairs["true", "true"], sum(count * pair.count("true") for pair, count in pairs.items())
