"""Recognises a sentence that refers back, and finds the name that it refers to where that is plain."""

import re

from schema_head.grading.courtesies import VERBS

_OPENING = r"(?:[^,]{1,40}, )?"
_PROPERTY = r"the (?:\w+ )?(?:price|cost|fee|rate|limit|deadline|size|weight|length|capacity|duration) (?:is|was)"
_ONE = re.compile(rf"{_OPENING}(?:its?|{_PROPERTY})\b", re.IGNORECASE)
_PERSON = re.compile(rf"{_OPENING}(?:he|she|his|her)\b", re.IGNORECASE)
_SEVERAL = re.compile(rf"{_OPENING}(?:they|their)\b", re.IGNORECASE)
_OTHER = re.compile(
    rf"{_OPENING}(?:(?:(?:all|both|each|one|some|none) of )?(?:this|that|these|those|both)|the former|the latter"
    r"|(?:\S+ ){0,5}(?:it|they|he|she|them|him))\b|(?:er|es|sie|elle|il|ella) ",
    re.IGNORECASE,
)

# A sentence's subject ends before its verb or, if it is a plural, with its s.
_NOT_A_NAME = r"(?!(?:you|your|we|i|there|if|when|to|for|in|on|at|yes|no)\b)"
_VERB = rf"(?:also )?(?:{VERBS}|(?-i:[a-z]+(?:[^s\W]s|ed))) "
_SUBJECTS = (
    (_ONE, re.compile(rf"{_NOT_A_NAME}((?:(?:the|an?|our) )?+[^\s,:]+(?: [^\s,:]+){{0,4}}?) {_VERB}", re.IGNORECASE)),
    (_PERSON, re.compile(rf"(?!The ){_NOT_A_NAME}((?:[A-Z][\w.-]+ ){{1,3}}[A-Z][\w-]+) [a-z]")),
    (_SEVERAL, re.compile(rf"{_NOT_A_NAME}((?:[^\s,:]+ ){{0,3}}?(?!{VERBS})\w+[^s\W]s) (?!and )", re.IGNORECASE)),
)


def refers_back(sentence: str) -> bool:
    return any(kind.match(sentence) for kind in (_ONE, _PERSON, _SEVERAL, _OTHER))


def referent(sentence: str, before: str) -> str:
    """The subject of the sentence `before`, if this one opens with a pronoun that suits it. Otherwise it is empty."""
    for pronoun, subject in _SUBJECTS:
        if pronoun.match(sentence) and not refers_back(before) and (found := subject.match(before)):
            return "" if re.search(rf"\b(?:{VERBS})\b", found[1]) else found[1]
    return ""
