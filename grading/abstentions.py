"""Recognises a sentence that says the context lacks something, as "The documents do not say when it opens" does."""

import re

from schema_head.grading.courtesies import SOURCE

_NOT = r"(?:(?:do|does|did|could|can|is|are|was|were)(?: ?not|n't)|can't)"
_JUST = r"(?: (?:explicitly|specifically|directly|clearly|actually|currently|seem to|appear to))?"
_WHERE = rf"(?:in|from|by|within|based on) {SOURCE}"
_NEWS = (
    r"(?:(?:any|enough|sufficient|specific|further|more|detailed|relevant|explicit|exact|the|an?|that|this) )*"
    r"(?:information|info|details?|data|mention|reference|answer|indication|anything|nothing)\b"
    rf"(?: (?:is |was )?(?:available|provided|given|found))?(?: {_WHERE})?"
)
_ON = r"(?: (?:about|on|of|to (?:say|tell|determine|answer)|to|for|regarding|concerning|as to|related to)\b)?"
_TOPIC = r"(?P<topic>(?: .+?)??)"
_TELLS = r"say|mention|specify|state|indicate|explain|describe|discuss|address|tell (?:me|us|you)|answer|list"
_HOLDS = r"contains?|provides?|includes?|gives?|offers?|has|have|says?|makes?"
_FORMS = [
    re.compile(rf"(?:{form})(?:,? {_WHERE}| at all| either| is (?:available|provided|given)(?: {_WHERE})?)?\W*", re.I)
    for form in (
        rf"{SOURCE} {_NOT}{_JUST} (?:{_TELLS}|{_HOLDS}|cover)\b(?: {_NEWS}{_ON})?{_TOPIC}",
        rf"(?:{SOURCE} (?:{_HOLDS})|there(?:'s| is| are| was)|i (?:have|found|see)) "
        rf"(?:no |(?=nothing)){_NEWS}{_ON}{_TOPIC}",
        rf"(?:there {_NOT}|no) {_NEWS}{_ON}{_TOPIC}",
        rf"(?:i|we) {_NOT}{_JUST} (?:have(?: access to)?|see|provide|give(?: you)?) {_NEWS}{_ON}{_TOPIC}",
        rf"i {_NOT} have access to{_TOPIC}",
        rf"i(?: {_NOT}|(?:'m| am| was) (?:unable to|not able to)| wasn't able to) "
        rf"(?:find|know|determine|answer|say|tell(?: you)?|confirm|locate|help(?: you)? with)\b"
        rf"(?: {_NEWS}{_ON})?{_TOPIC}",
        rf"(?:i'm not sure|i am not sure|{SOURCE} (?:is|are) silent|it {_NOT} (?:clear|stated|specified) {_WHERE})"
        rf"{_ON}{_TOPIC}",
        rf"(?P<topic>.+?) {_NOT}{_JUST} (?:mentioned|specified|stated"
        rf"|(?:provided|given|available|included|covered|listed|found|described|addressed)(?= {_WHERE}))",
    )
]
_JOINT = re.compile(
    r",? (?:but|however,?|although|though|because|since|yet|except that|only that) |; |: | ?[\u2013\u2014] ?| - | \("
    r"|, (?:so|and|as|which) |(?:, | and )(?=(?:it|they|you|i|we|he|she|there|please|the)\b)",
    re.IGNORECASE,
)
_CONCEDING = re.compile(r"^(?:while|although|though|since|as|because) ([^,]+), ", re.IGNORECASE)
_WHAT_WAS_ASKED = re.compile(
    r"(?:(?:that|this|it|the|your|an?|specific|exact|particular|requested|question|answer|information|topic|detail|to"
    r"|for sure|for you)\b ?)*",
    re.IGNORECASE,
)


def parted(sentence: str) -> tuple[list[str], list[str]]:
    """Splits a sentence into the topics that it calls missing and its other clauses. "" is the user's question."""
    topics, others = [], []
    for clause in filter(None, _JOINT.split(_CONCEDING.sub(r"\1; ", sentence))):
        if found := next(filter(None, (form.fullmatch(clause) for form in _FORMS)), None):
            topics.append("" if _WHAT_WAS_ASKED.fullmatch(topic := found["topic"].strip()) else topic)
        else:
            others.append(clause)
    return (list(filter(None, topics)) or [""], others) if topics else ([], [sentence])
