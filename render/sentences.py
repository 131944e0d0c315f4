"""Finds where a text's sentences stand, and halves those that are too long."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from sentencex import segment

# A line, or its part up to a full stop that needs no space after it: Chinese, Japanese, Devanagari or Arabic.
_STOPS = "\u3002\uff01\uff1f\u0964\u061f"
_CLOSERS = "\"')\\]}*_\u201c\u201d\u2019\u00bb\u300d\u300f\uff09"
_STRETCH = re.compile(f"[^\n\r{_STOPS}]*[{_STOPS}]+[{_CLOSERS}]*|[^\n\r]+")
_CLOSING = re.compile(f"[{_CLOSERS}]*")
_UNPLAIN = re.compile(r"""[^ -~]|["'`()\[\]{}<>*_]""")
_LOOK_BACK = 20

_SHORTENED = re.compile(
    r"\b(approx|appr|aprox|ca|env|est|incl|inkl|excl|zzgl|bzw|ggf|evtl|max|min|avg|no|nr|art|abs|sec|fig|vol|ch|pp?"
    r"|tel|ext|ref|rs|hrs?|mins|oz|lbs?|ft|sq|tsp|tbsp|etc|vs|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.$",
    re.IGNORECASE,
)
_GERMAN_SHORTENED = re.compile(r"\b(bzw|inkl|zzgl|ggf|evtl|vgl|z\.(\s?B\.)?|d\.\s?h|u\.\s?a)\.?(?<=\.)$")
_ORDINAL = re.compile(r"(?:\b(am|im|vom|zum|zur|beim|bis|ab|seit|de[mnrs]|die|das|jede[nr]?)\s|\s|^)\d\d?\.$", re.I)
_MONTH = re.compile(r"(Januar|Jänner|Februar|März|Mai|Juni|Juli|Oktober|Dezember)\b")
_SPACE = re.compile(r"\s+")
_TRAINED_END = re.compile(r"""(?<![A-Z]\.)(?<=[.!?])["')\]\u201d]*\s+(?![\sa-z])|\n\s*""")
_TRAINED_CHARACTERS = 30  # A shorter sentence or line, such as a heading, joins the next.


def sentences(text: str) -> Iterator[range]:
    """Each sentence, without the space around it. A line's end always ends one, and quotes or brackets hide none."""
    for stretch in _STRETCH.finditer(text):
        line, start = stretch[0], 0
        for stop in (*_stops(line), len(line)):
            if own := line[start:stop].strip():
                at = stretch.start() + line.index(own, start)
                yield range(at, at + len(own))
            start = stop


def trained_sentences(text: str) -> Iterator[range]:
    """Rougher sentences that leave no character out. Stored models' answers depend on these cuts, so they stay."""
    stops = [0]
    for end in _TRAINED_END.finditer(text):
        if end.end() - stops[-1] >= _TRAINED_CHARACTERS and end.end() < len(text):
            stops.append(end.end())
    return (range(*ends) for ends in pairwise([*stops, len(text)]))


def halved(text: str, span: range, fits: Callable[[str], bool]) -> Iterator[range]:
    """Cuts a span in two, after a space if one is near the middle, until each part's text `fits`."""
    if len(span) == 1 or fits(text[span.start : span.stop]):
        yield span
        return
    space = _SPACE.search(text, middle := (span.start + span.stop) // 2, (middle + span.stop) // 2)
    yield from halved(text, range(span.start, middle := space.end() if space else middle), fits)
    yield from halved(text, range(middle, span.stop), fits)


def _stops(line: str) -> Iterator[int]:
    # sentencex panics on some characters of several bytes, and never splits between paired marks. So it sees neither.
    plain, at = _UNPLAIN.sub(_stand_in, line), 0
    for sentence in [one.strip() for one in segment("en", plain) if one.strip()][:-1]:
        at = plain.index(sentence, at) + len(sentence)
        stop = closing.end() if (closing := _CLOSING.match(line, at)) else at
        before, after = line[max(0, at - _LOOK_BACK) : at], line[stop : stop + _LOOK_BACK].lstrip()
        if not (after[:1].islower() and stop > at) and not _goes_on(before, after):
            yield stop


def _stand_in(found: re.Match[str]) -> str:
    one = found[0]
    if one in "'\u2019" and found.string[found.end() : found.end() + 1].isalpha():
        return "-"
    return "A" if one.isupper() else "a" if one.isalnum() else " "


def _goes_on(before: str, after: str) -> bool:
    """Whether the full stop between the two belongs to an abbreviation or an ordinal number."""
    if ordinal := _ORDINAL.search(before):
        return bool(ordinal[1] or _MONTH.match(after))
    return bool(_GERMAN_SHORTENED.search(before) or (_SHORTENED.search(before) and not after[:1].isupper()))
