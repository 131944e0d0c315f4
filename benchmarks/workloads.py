"""Requests of known sizes."""

import csv
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from benchmarks.timing import Json
from schema_head import HeadScorer
from schema_head.data.inputs import all_rows, find_files
from schema_head.data.records import BadRow, Record
from schema_head.data.tables import Reading
from schema_head.data.text_files import read_lines
from schema_head.model.head import HeadSizes, SchemaHead
from schema_head.model.head_files import save_head
from schema_head.model.kinds.head import HeadPredictor
from schema_head.model.pooling import Tap
from schema_head.protocol import SetupError, parse_questions
from schema_head.render import schema_v1

SUBJECTS = ("delivery", "price", "packaging", "support", "website", "refund", "manual", "battery")
NOUL: Json = {"q": {"type": "noul", "instructions": "Did the team reply?"}}

_TICKETS = Path(__file__).parent.parent / "examples" / "tickets.csv"
_SENTENCE = "The customer wrote again about the order, and the team replied on the same day."


def choice(instructions: str, names: tuple[str, ...]) -> Json:
    return {"type": "choice", "instructions": instructions, "criteria": dict.fromkeys(names)}


COLOUR = {
    "colour": choice("Which colour was it?", ("red", "green", "blue", "yellow", "black", "white", "brown", "grey"))
}


def opinions(count: int) -> Json:
    """Four-option questions of about 30 tokens."""
    wording = "Going by this text alone, what does the customer think of the {} that came with the order?"
    return {s: choice(wording.format(s), ("good", "bad", "mixed", "unknown")) for s in SUBJECTS[:count]}


def state(scorer: HeadScorer, tokens: int) -> str:
    """Sentences, and then single-token words up to the count."""

    def size(text: str) -> int:
        return scorer.plan({"state": text, "questions": NOUL}).encoded.input_tokens

    sentences, rest = divmod(tokens, size(f"the {_SENTENCE}") - size("the"))
    return " ".join([_SENTENCE] * sentences + ["the"] * rest)


def varied(text: str) -> str:
    """Shuffles the words inside each sentence. Equal windows of a long state would be computed only once."""
    rng, sentences = random.Random(0), [sentence.split() for sentence in text.split(". ")]
    return ". ".join(" ".join([first, *rng.sample(rest, len(rest))]) for first, *rest in sentences)


def sized(scorer: HeadScorer, tokens: int, questions: Json) -> Json:
    """A request of so many input tokens in all."""
    others = scorer.plan({"state": "the", "questions": questions}).encoded.input_tokens - 1
    return {"state": state(scorer, tokens - others), "questions": questions}


def mixed(scorer: HeadScorer, count: int, shortest: int, longest: int, questions: Json) -> list[Json]:
    """Lengths are evenly spaced in their logarithm, and shuffled."""
    lengths = [round(shortest * math.pow(longest / shortest, n / (count - 1))) for n in range(count)]
    return [sized(scorer, length, questions) for length in random.Random(0).sample(lengths, count)]


def tickets(copies: int) -> list[str]:
    """The example's texts, each made distinct by a number."""
    with _TICKETS.open(encoding="utf-8-sig", newline="") as file:
        return [f"{row['text']} Order {number}." for row in csv.DictReader(file) for number in range(copies)]


@contextmanager
def ticket_model() -> Iterator[Path]:
    """A fixed-label model on the default encoder. It is hardly trained, which does not change its speed."""
    with tempfile.TemporaryDirectory() as folder:
        flags = "--text-column=text", "--label-column=team", "--minutes=0.01", f"--output={folder}/model"
        subprocess.run([sys.executable, "-m", "train_head", str(_TICKETS), *flags], check=True, capture_output=True)
        yield Path(folder, "model")


def network(scorer: HeadScorer) -> HeadPredictor:
    predictor = scorer.models[0].predictor
    assert isinstance(predictor, HeadPredictor)
    return predictor


def write_random_head(sizes: HeadSizes, hidden_size: int, taps: list[Tap], folder: Path) -> Path:
    """A schema-v1 head in which every weight matters, unlike a new one."""
    torch.manual_seed(0)
    head = SchemaHead(sizes, hidden_size, taps)
    for parameter in head.parameters():
        if parameter.dim() == 2:
            torch.nn.init.normal_(parameter, std=parameter.shape[1] ** -0.5)
    save_head(head, schema_v1.NAME, folder / "head", preview=True)
    return folder / "head"


@cache
def read_rows(path: Path) -> list[Json]:
    return [json.loads(line) for line in read_lines(path, "utf-8")]


def read_records(paths: Iterable[Path]) -> Iterator[Record]:
    """The records in files of requests. A bad row raises SetupError."""
    for row in all_rows(find_files(paths, Reading())):
        if isinstance(row, BadRow):
            raise SetupError(str(row))
        yield row


def is_right(labelled: Json, answer: Json) -> bool:
    question = parse_questions({"q": labelled})["q"]
    shares = question.shares(answer)
    return [max(shares, key=shares.__getitem__)] == question.meant_by(labelled["label"])[0]
