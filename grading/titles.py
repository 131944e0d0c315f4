"""Reads headings, labels and lead-ins: what they are about, and whether they state anything."""

import re

from schema_head.grading.courtesies import VERBS

_ANNOUNCING = re.compile(r"(?:here|below)(?:'s| is| are)\b ?", re.IGNORECASE)
_NUMBERING = re.compile(r"^\W*(?:(?:step|part|option|section) \d\d?\b[.:]?|\d\d?[.)](?= ))", re.IGNORECASE)
_EMPTY_WORDS = frozenset(
    """a an the of to in for about and it this these that some few is are s here what how you your i we need know should
    do found can following follows follow as below summary overview answer answers response reply result results output
    conclusion introduction explanation details detail information info key main important quick short brief final
    simple points point takeaways takeaway facts steps step by list breakdown note notes tl dr bottom line background
    things works goes table text content message value items data additional more other please next with options
    consider tips examples keep mind understand want may might""".split()  # noqa: SIM905
)
_STATES = re.compile(rf"[$\u20ac\u00a3%]|[.!]\W{0, 9}$|\b(?:{VERBS})\b", re.IGNORECASE)
_ASKS = re.compile(r"\W*(?:what|how|why|when|where|who|which)\b|.*\?\W{0,9}$", re.IGNORECASE)


def announces(text: str) -> bool:
    """Whether the text begins as "Here are the steps" does."""
    return bool(_ANNOUNCING.match(text))


def subject(title: str) -> str:
    """What a heading, label or lead-in says of the text below it. It is empty for one such as "Summary"."""
    title = _NUMBERING.sub("", _ANNOUNCING.sub("", title, 1) if announces(title) else title).strip(" :\uff1a.")
    return "" if _EMPTY_WORDS.issuperset(re.findall(r"[^\W_]+", title.casefold())) else title


def states(title: str) -> bool:
    """Whether a heading could be true or false by itself."""
    return bool(subject(title) and _STATES.search(_NUMBERING.sub("", title)) and not _ASKS.match(title))
