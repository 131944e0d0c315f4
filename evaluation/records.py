"""Labelled requests from JSON Lines files."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from render.errors import RequestError, SetupError
from render.request import Question, Request, parse_request
from render.strict_json import parse_json

_SUFFIXES = (".jsonl", ".jsonl.gz")


@dataclass(frozen=True)
class Record:
    place: str  # The file and line, for messages.
    source: str
    request: Request
    gold: dict[str, int]  # By question id, the canonical index of the right option.


def read_records(paths: Iterable[Path]) -> Iterator[Record]:
    for path in _files(paths):
        for number, line in enumerate(_lines(path), 1):
            if line.strip():
                place = f"{path}, line {number}"
                try:
                    yield _record(line, place, path.name.partition(".")[0])
                except RequestError as error:
                    raise SetupError(f"{place}: {error}") from None


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := sorted(file for file in path.rglob("*") if file.name.lower().endswith(_SUFFIXES)):
            yield from found
        else:
            raise SetupError(f"{path} holds no {' or '.join(_SUFFIXES)} file.")


def _lines(path: Path) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield from file
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"{path} cannot be read: {error}") from None


def _record(line: str, place: str, default_source: str) -> Record:
    row = parse_json(line)
    request = parse_request(row)
    labels = {key: question.get("label") for key, question in row["questions"].items()}
    gold = {key: _gold(key, request.questions[key], label) for key, label in labels.items() if label is not None}
    return Record(place, str(row.get("source") or default_source), request, gold)


def _gold(key: str, question: Question, label: object) -> int:
    names = list(question.options)
    name = label if isinstance(label, str) else json.dumps(label)
    if name not in names:
        raise RequestError("bad_label", f"The label {name!r} of question {key!r} is none of: {', '.join(names)}.")
    return names.index(name)
