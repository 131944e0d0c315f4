"""The lines of a text file, plain or gzipped."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from schema_head.protocol import RequestError, SetupError

_UNDECODED = re.compile("[\udc80-\udcff\x00]")
_ADVICE = "Save the file as UTF-8, or name its encoding with --encoding (Windows often uses cp1252 or utf-16)."


def kind_of(path: Path) -> str:
    """The suffix that says what a file holds."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def stem_of(path: Path) -> str:
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Bytes that do not decode stay in their line, for `check_decoded` to report with the row."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(file, 1):
                if number == 1 and "\x00" in line:
                    raise UnicodeError
                yield line.removeprefix("\ufeff")  # Joined files keep their byte order marks.
    except UnicodeError:
        raise SetupError(f"{path} is not {encoding} text. {_ADVICE}") from None
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise SetupError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def check_decoded(text: str) -> None:
    if _UNDECODED.search(text):
        raise RequestError("bad_encoding", f"The row holds bytes that are not text in the expected encoding. {_ADVICE}")
