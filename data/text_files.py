"""The lines of a text file, plain or gzipped."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from schema_head.protocol import SetupError

_UNDECODED = re.compile("[\udc80-\udcff\x00]")
_ADVICE = "Save the file as UTF-8, or name its encoding with --encoding (Windows often uses cp1252 or utf-16)."


def kind_of(path: Path) -> str:
    """The suffix that says what a file holds."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(file, 1):
                if _UNDECODED.search(line):
                    raise SetupError(f"{path}, line {number} is not {encoding} text. {_ADVICE}")
                yield line.removeprefix("\ufeff")  # Joined files keep their byte order marks.
    except UnicodeError:
        raise SetupError(f"{path} is not {encoding} text. {_ADVICE}") from None
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise SetupError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
