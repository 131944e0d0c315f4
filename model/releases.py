"""The bundled models and their versions. A plain name is the latest version, and `NAME@N` never changes."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from schema_head.model.legacy.versions import RETIRED, how_to_get

DEFAULT_MODEL = "large"
FOR_OTHER_LANGUAGES = ("multi@1", "xl@1")  # The lightest first. The last is given any text.
BUNDLED = Path(str(files("schema_head.model") / "bundled"))


@dataclass(frozen=True)
class Release:
    fingerprint: str
    folder: str  # In `bundled/`.
    keeps_answers_in_int8: bool = True  # As docs/performance.md measures it.
    languages: tuple[str, ...] = ()  # All that it reads, as docs/models.md measures them. With none, any is tried.


_LARGE_READS = ("en", "de", "es", "fr", "it", "nl", "pt", "ro", "sv")
# As its sentence encoder's makers list them, with the codes that py3langid may give to some of them.
_MULTI_READS = """ar bg bs ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my
nb nl nn no pl pt ro ru sk sl sq sr sv th tr uk ur vi zh"""
RELEASES = {  # Oldest first.
    "base@3": Release("9c27220d15530d7c", "base", languages=("en", "de")),
    "large@3": Release("4dc5304bf7212671", "large@3", languages=_LARGE_READS),
    "large@4": Release("e4a47ab5e7247f5f", "large", languages=_LARGE_READS),
    "multi@1": Release("239e4ea4e2d15fee", "multi", keeps_answers_in_int8=False, languages=tuple(_MULTI_READS.split())),
    "xl@1": Release("31bfec1fa65c6fdd", "xl", keeps_answers_in_int8=False),
}


def how_to_load(fingerprint: object) -> str:
    """Tells the user how to load the version that has this fingerprint. Empty if it was never bundled."""
    for version, release in RELEASES.items():
        if release.fingerprint == fingerprint:
            return f"It was made with {version}: give --model {version.partition('@')[0]}."
    return next((f"It was made with {one}. {how_to_get(one)}" for one in RETIRED if RETIRED[one] == fingerprint), "")
