"""Recognises citation marks and lists of sources, which claim nothing."""

import re

from schema_head.grading.courtesies import VERBS

_NUMBERS = r"\d{1,3}(?: ?[,;\u2013-] ?\d{1,3})*"
_KINDS = r"(?:sources?|doc(?:ument)?s?|ref(?:erence)?s?|passages?|chunks?|context|cit(?:e|ation))"
_FILE = r"\b[\w/-]{1,80}\.(?:pdf|docx?|md|txt|html?|csv|xlsx|pptx)\b"
_MARK = re.compile(
    rf"`[^`]*`|(?P<mark>\[\[?(?:\^\w+|(?:{_KINDS}[ _:#]*)?{_NUMBERS}|{_KINDS}|{_FILE})\]\]?(?:\([^\s()]+\))?"
    rf"|\u3010(?:\d[^\u3011\u2020]{{0,9}}\u2020[^\u3011]{{0,80}}|\d\d?)\u3011|\((?:see )?{_KINDS} ?{_NUMBERS}\)"
    rf"|<sup>\[?{_NUMBERS}\]?</sup>|[(\[](?:sources?:|see|ref:) (?P<named>[^()\[\]]{{1,200}})[)\]])",
    re.IGNORECASE,
)
_LOCATOR = re.compile(
    rf"\[[^\[\]]*\]\([^\s)]+\)|https?://\S+|www\.\S+|{_FILE}|\[\^?\w{{1,3}}\]:?|\((?:19|20)\d\d\)|\bet al\b"
    rf"|\b(?:{_KINDS}|pages?|pp?\.|sections?|chapters?|\u00a7) ?\d[\d.,\u2013-]*",
    re.IGNORECASE,
)
_SOURCES = re.compile(
    r"\W*(?:sources?|references?|citations?|bibliography|works cited|quellen?|fuentes?)(?: used| cited)?"
    r"[*_]*(?:$|:[*_]*)",
    re.IGNORECASE,
)
_PROSE = re.compile(rf"\b(?:{VERBS}|free)\b|[$\u20ac\u00a3%]|\d [a-z]|(?:\b[a-z]+ ){{3}}[a-z]")


def citation_marks(text: str) -> list[range]:
    found = (one for one in _MARK.finditer(text) if one["mark"])
    return [range(*one.span()) for one in found if not one["named"] or names_source(one["named"], listed=True)]


def is_sources_title(text: str) -> bool:
    return bool(_SOURCES.fullmatch(text.rstrip()))


def gives_credit(line: str, *, after_claims: bool) -> bool:
    """Whether a line is "Sources:", alone or with the names of some.

    "Source: Lake Victoria" and "Reference: AB12" may be answers. So a name that is no file, address or page counts only
    `after_claims`, and only without a number.
    """
    if not (title := _SOURCES.match(line)) or not names_source(rest := line[title.end() :], listed=True):
        return False
    return bool(_LOCATOR.search(rest)) or (after_claims and not any(map(str.isdigit, rest)))


def names_source(text: str, *, listed: bool) -> bool:
    """Whether a text only names a document. Unless `listed` as a source, it must open with a bracketed number."""
    opens = re.match(r"\[\^?\d{1,3}\]", text) and _LOCATOR.search(text, 3)
    return bool(listed or opens) and not _PROSE.search(_LOCATOR.sub(" ", text))
