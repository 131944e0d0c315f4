"""What more questions and more rotations cost over one state, and how long the largest requests take.

python -m benchmarks.sharing
"""

import statistics
import time
from typing import Any

from model.runtime import tune_process
from scoring import HeadScorer, load_scorer

ROUNDS = 9
STATE_TOKENS = 400

_SENTENCE = "The customer wrote again about the order, and the team replied on the same day. "
_SUBJECTS = ("delivery", "price", "packaging", "support", "website", "refund", "manual", "battery")
_COLOURS = ("red", "green", "blue", "yellow", "black", "white", "brown", "grey")


def _state(scorer: HeadScorer, tokens: int) -> str:
    """Whole sentences, then single-token words up to the exact count."""
    prompt = scorer.plan({"state": _SENTENCE, "questions": {"q": {"type": "noul"}}}).encoded.prompts[0]
    sentences, rest = divmod(tokens, len(prompt.state[0]) - 1)
    return _SENTENCE * sentences + "so " * rest


def _choice(instructions: str, names: tuple[str, ...]) -> dict[str, Any]:
    return {"type": "choice", "instructions": instructions, "criteria": dict.fromkeys(names)}


def _seconds(scorer: HeadScorer, body: dict[str, Any]) -> float:
    started = time.perf_counter()
    scorer.score(body)
    return time.perf_counter() - started


def main() -> None:
    tune_process()
    scorer, _ = load_scorer()
    state = _state(scorer, STATE_TOKENS)
    opinions = {s: _choice(f"How was the {s}?", ("good", "bad", "mixed", "unknown")) for s in _SUBJECTS}
    colour = {"colour": _choice("Which colour was it?", _COLOURS)}
    comparisons: dict[str, list[dict[str, Any]]] = {
        "8 four-option questions against 1": [
            {"state": state, "questions": {"price": opinions["price"]}},
            {"state": state, "questions": opinions},
        ],
        "8 rotations of 8 options against 1": [
            {"state": state, "questions": colour, "options": {"permutations": turns}} for turns in (1, 8)
        ],
    }
    for name, bodies in comparisons.items():
        tokens = [scorer.score(body)["usage"]["input_tokens"] for body in bodies]
        rounds = [[_seconds(scorer, body) for body in bodies] for _ in range(ROUNDS)]
        one, eight = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {eight / one:.2f}x ({eight:.2f} s for {tokens[1]} tokens, {one:.2f} s for {tokens[0]})")

    described = {f"item {n}": f"Anything to do with the item on shelf number {n}" for n in range(255)}
    largest: dict[str, dict[str, Any]] = {
        "A state of 8,192 tokens": {"state": _state(scorer, 8192), "questions": colour},
        "255 described options": {"state": _SENTENCE, "questions": {"q": {"type": "choice", "criteria": described}}},
    }
    for name, body in largest.items():
        seconds = statistics.median(_seconds(scorer, body) for _ in range(3))
        print(f"{name}: {seconds:.1f} s ({scorer.plan(body).encoded.input_tokens} tokens)")


if __name__ == "__main__":
    main()
