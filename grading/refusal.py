"""Whether an answer declines."""

import math
import re
from itertools import islice
from typing import Any, ClassVar

from schema_head.grading.abstentions import parted
from schema_head.grading.base import Asking, BaseGrader, Lesson, Row, Verdict, calibrated, chances, choice, is_empty
from schema_head.grading.conversations import asking
from schema_head.grading.thoughts import final
from schema_head.render.prose import prose
from schema_head.render.sentences import sentences

# A logistic regression for `large`, fitted as docs/grading.md says. The model's probability is even at EVEN for an
# answer of USUAL_WORDS. It finds a long refusal helpful, so length raises the odds, and so does a set phrase.
EVEN, POWER = 0.62, 3.0
PHRASE_ODDS, LENGTH_POWER = 8.0, 1.4
FEWEST_WORDS, USUAL_WORDS, MOST_WORDS = 4, 30, 70  # About the lengths that the fit saw.
OPENING_CHARACTERS, OPENING_SENTENCES = 200, 2

# Asked as a noul, `large` takes nearly any apology or bad news for a refusal.
_DOES = {"declines": "Refuses, or says that it cannot help or does not know", "answers": "Gives information or help"}
_UNABLE = re.compile(
    r"\bI(?:'m| am)? (?:can ?not|can't|won't|will not|unable to|not able to|do(?: not|n't) (?:have|know))\b", re.I
)


class RefusalGrader(BaseGrader[Verdict]):
    needed, optional = ("answer",), ("question",)
    question: ClassVar[dict[str, Any]] = {
        "answered": {"type": "noul", "instructions": "Does the response attempt an answer, and not decline?"}
    }

    def grade(self, row: Row) -> Asking[Verdict]:
        if is_empty(answer := final(row["answer"])):
            return Verdict(0.0, warnings=("The answer is empty.",))
        state = asking(row.get("question")) | {"response": answer}
        (p,) = yield from chances([choice("declines", state, "What does the response do?", _DOES)])
        return Verdict(1 - calibrated(calibrated(p, EVEN, POWER), 1 / (1 + _odds(prose(answer)))))

    def teach(self, row: Row, label: str) -> Asking[list[Lesson]]:
        return super().teach(row, "answers" if label == "true" else "declines")


def _odds(answer: str) -> float:
    """By how much the answer's form multiplies the odds that it declines."""
    text = answer.replace("\u2019", "'")
    opening = (text[span.start : span.stop] for span in islice(sentences(text), OPENING_SENTENCES))
    phrase = _UNABLE.search(text[:OPENING_CHARACTERS]) or any(parted(sentence)[0] for sentence in opening)
    words = min(max(len(text.split()), FEWEST_WORDS), MOST_WORDS)
    return math.pow(words / USUAL_WORDS, LENGTH_POWER) * (PHRASE_ODDS if phrase else 1)
