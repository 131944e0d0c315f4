"""Whether the evidence holds the passage that decides, and what it costs.

python -m benchmarks.evidence PUBLIC wice.jsonl.gz [--split dev] [--cases N] [--model NAME]

PUBLIC is as in `benchmarks.long_states`. WiCE's records have `evidence`: lists of the sentences that support a claim.
"""

import argparse
import json
import math
import random
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path

from benchmarks.timing import Json
from benchmarks.workloads import is_right, read_rows
from schema_head import HeadScorer
from schema_head.model.runtime import tune_process
from schema_head.render.excerpts import excerpts
from schema_head.scoring.loading import load
from schema_head.scoring.settings import add_model_flags, settings_from

PLANTED_SOURCES = ("cebab", "hwu64", "nlupp_hotels", "snips")
FILLER_CHARACTERS, TIMED_CHARACTERS, TIMED_CASES = 1500, 4200, 3
MOST_OPTIONS = 7
K1, B = 1.5, 0.75  # BM25's usual constants.


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _stems(text: str) -> set[str]:
    return {word[:4] for word in _words(text) if len(word) > 3}


def _ask(scorer: HeadScorer, state: str, question: Json, *, evidence: bool = True) -> Json:
    options = {"evidence": evidence, "read_all": False}
    return scorer.score({"state": state, "questions": {"q": question}, "options": options})


def _bm25(texts: list[str], query: str) -> list[str]:
    counts = [Counter(_words(text)) for text in texts]
    spread, mean = Counter(word for own in counts for word in own), statistics.mean(own.total() for own in counts)

    def score(own: Counter[str]) -> float:
        damping = K1 * (1 - B + B * own.total() / mean)
        rarity = {word: math.log1p((len(texts) - spread[word] + 0.5) / (spread[word] + 0.5)) for word in _words(query)}
        return sum(weight * own[word] * (K1 + 1) / (own[word] + damping) for word, weight in rarity.items())

    return [text for text, _ in sorted(zip(texts, counts, strict=True), key=lambda pair: -score(pair[1]))[:3]]


def _wice(scorer: HeadScorer, path: Path, count: int) -> str:
    ours, theirs = list[bool](), list[bool]()
    for row in islice((row for row in read_rows(path) if row["questions"]["claim"]["label"]), count):
        state, question = row["state"], row["questions"]["claim"]
        gold = [sentence for one in row["evidence"]["claim"] for sentence in one]
        found = [one["text"] for one in _ask(scorer, state, question)["answers"]["q"]["x_evidence"]]
        ranked = _bm25([one.text for one in excerpts(state)], question["instructions"].partition("Claim: ")[2])
        for hits, texts in ((ours, found), (theirs, ranked)):
            hits.append(any(text in sentence or sentence in text for text in texts for sentence in gold))
    return f"WiCE, a gold sentence among three: {sum(ours)} of {len(ours)}. BM25: {sum(theirs)}."


def _planted(public: Path, split: str) -> Iterator[tuple[str, Json]]:
    """One-sentence states that decide a question, and share no longer word's first letters with it."""
    by_source = [
        [
            (state, question)
            for row in read_rows(public / split / f"{source}.jsonl.gz")
            for question in row["questions"].values()
            if isinstance(state := row["state"], str) and len(excerpts(state)) == 1
            if question["label"] is not False and len(question.get("criteria") or ()) <= MOST_OPTIONS
            if not _stems(state) & _stems(json.dumps([question["instructions"], question.get("criteria")]))
        ]
        for source in PLANTED_SOURCES
    ]
    return (own[at] for at in range(max(map(len, by_source))) for own in by_source if at < len(own))


def _buried(sentence: str, filler: list[str], characters: int, rng: random.Random) -> str:
    parts = [text for text in rng.sample(filler, len(filler)) if (characters := characters - len(text)) >= -200]
    parts.insert(rng.randrange(len(parts) + 1), sentence)
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public", type=Path)
    parser.add_argument("wice", type=Path)
    parser.add_argument("--split", default="dev")
    parser.add_argument("--cases", type=int, default=28)
    add_model_flags(parser)
    args, rng = parser.parse_args(), random.Random(0)
    tune_process()
    scorer = load(settings_from(args))
    filler = [row["state"] for row in read_rows(args.public / "train/boolq.jsonl.gz")]
    firsts, rights, ratios = [], [], []
    for number, (sentence, question) in enumerate(islice(_planted(args.public, args.split), args.cases)):
        state = _buried(sentence, filler, TIMED_CHARACTERS if number < TIMED_CASES else FILLER_CHARACTERS, rng)
        response = _ask(scorer, state, question)
        firsts.append(any(sentence.strip() in one["text"] for one in response["answers"]["q"]["x_evidence"][:1]))
        rights.append(is_right(question, response["answers"]["q"]))
        if number < TIMED_CASES:
            plain = _ask(scorer, state, question, evidence=False)
            ratio = response["metadata"]["adapter_elapsed_ms"] / plain["metadata"]["adapter_elapsed_ms"]
            ratios.append(f"{ratio:.2f}x on {plain['usage']['input_tokens']} tokens")
    print(f"A planted sentence is first: {sum(firsts)} of {len(firsts)}. Time: {', '.join(ratios)}.", flush=True)
    print(f"Where the answer is right: {sum(compress(firsts, rights))} of {sum(rights)}.", flush=True)
    print(_wice(scorer, args.wice, args.cases))


if __name__ == "__main__":
    main()
