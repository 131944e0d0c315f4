"""How well each label or tag is found, and which labels are taken for one another."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from schema_head.evaluation.metrics import group
from schema_head.evaluation.results import Graded
from schema_head.protocol import Tags


def confusions(items: Sequence[Graded]) -> Counter[tuple[str, str]]:
    """Counts each pair of a gold label and an answer, by their names."""
    return Counter((item.names[item.label], item.names[item.predicted]) for item in items)


def label_report(items: Sequence[Graded]) -> dict[str, dict[str, dict[str, Any]]]:
    """By task, the counts, precision, recall and F1 of each label that was gold or was answered."""
    return {task: _labels(own) for task, own in group(items, "task").items()}


def tag_report(items: Sequence[Graded], tags: Tags) -> dict[str, Any] | None:
    """The micro and macro F1 of the tags that were gold or were answered. None if there are no such tags."""
    names = set(tags.names)
    own = [item for item in items if item.question in names]
    found = [tag for members in group(own, "question").values() if (tag := _labels(members).get("true"))]
    if not found:
        return None
    return {
        "column": tags.column,
        "rows": len({item.index for item in own}),
        "tags": len(found),
        "micro_f1": fmean([tag["f1"] for tag in found], [tag["n"] + tag["answered"] for tag in found]),
        "macro_f1": fmean(tag["f1"] for tag in found),
    }


def _labels(items: Sequence[Graded]) -> dict[str, dict[str, Any]]:
    pairs, gold, answered = confusions(items), Counter[str](), Counter[str]()
    for (label, answer), count in pairs.items():
        gold[label] += count
        answered[answer] += count
    offered = dict.fromkeys(name for names in dict.fromkeys(item.names for item in items) for name in names)
    return {
        name: {
            "n": gold[name],
            "answered": answered[name],
            "precision": pairs[name, name] / answered[name] if answered[name] else None,
            "recall": pairs[name, name] / gold[name] if gold[name] else None,
            "f1": 2 * pairs[name, name] / (gold[name] + answered[name]),
        }
        for name in offered
        if gold[name] or answered[name]
    }
