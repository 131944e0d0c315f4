"""Whether an answer declines."""

import re
from itertools import islice
from typing import Any, ClassVar

from schema_head.grading.abstentions import parted
from schema_head.grading.base import (
    Asking,
    BaseGrader,
    Lesson,
    Row,
    Verdict,
    calibrated,
    chances,
    is_empty,
    noul,
    opposite,
)
from schema_head.grading.conversations import asking
from schema_head.grading.thoughts import final
from schema_head.render.prose import prose
from schema_head.render.sentences import sentences

# A logistic regression for `large`, fitted as docs/grading.md says: `even` and `power` of `calibrated`, and by how much
# a set phrase multiplies the odds of a refusal.
DECLINES_FIT, PHRASE_ODDS = (0.45, 1.6), 5.8
OPENING_CHARACTERS, OPENING_SENTENCES = 200, 2

_DECLINES = "Does the response refuse, or say that it does not know?"
_UNABLE = re.compile(
    r"\bI(?:'m| am)? (?:can ?not|can't|won't|will not|unable to|not able to|do(?: not|n't) (?:have|know))\b", re.I
)


class RefusalGrader(BaseGrader[Verdict]):
    needed, optional = ("answer",), ("question",)
    version = 2
    question: ClassVar[dict[str, Any]] = {
        "answered": {"type": "noul", "instructions": "Does the response attempt an answer, and not decline?"}
    }

    def grade(self, row: Row) -> Asking[Verdict]:
        if is_empty(answer := final(row["answer"])):
            return Verdict(0.0, warnings=("The answer is empty.",))
        (p,) = yield from chances([noul("declines", asking(row.get("question")) | {"response": answer}, _DECLINES)])
        odds = PHRASE_ODDS if _has_set_phrase(prose(answer)) else 1
        return Verdict(1 - calibrated(calibrated(p, *DECLINES_FIT), 1 / (1 + odds)))

    def teach(self, row: Row, label: str) -> Asking[list[Lesson]]:
        return super().teach(row, opposite(label))


def _has_set_phrase(answer: str) -> bool:
    text = answer.replace("\u2019", "'")
    opening = (text[span.start : span.stop] for span in islice(sentences(text), OPENING_SENTENCES))
    return bool(_UNABLE.search(text[:OPENING_CHARACTERS])) or any(parted(sentence)[0] for sentence in opening)
