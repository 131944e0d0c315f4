"""How well each label is found, and which labels are taken for one another."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from schema_head.evaluation.metrics import group
from schema_head.evaluation.results import Graded


def confusions(items: Sequence[Graded]) -> Counter[tuple[str, str]]:
    """By the gold label's name, and then the answer's."""
    return Counter((item.names[item.label], item.names[item.predicted]) for item in items)


def label_report(items: Sequence[Graded]) -> dict[str, dict[str, dict[str, Any]]]:
    """By task, each label that was gold or was answered, in the order of the options."""
    return {task: _labels(own) for task, own in group(items, "task").items()}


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
