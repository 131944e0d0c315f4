"""Notices rows in a language that an encoder reads badly, or not at all."""

import random
from collections.abc import Sequence

from schema_head.data.records import Record
from schema_head.protocol import SetupError, Text
from schema_head.render.languages import language_gap
from schema_head.render.texts import Texts
from schema_head.render.tokens import Tokenizer

SAMPLED_ROWS = 1000
MANY_ROWS = 0.1
MULTILINGUAL_TOKENS = 100_000  # A vocabulary of this size is not for one language.

_ADVICE = "Train with --multilingual."


def is_multilingual(tokenizer: Tokenizer) -> bool:
    return tokenizer.size >= MULTILINGUAL_TOKENS


def check_vocabulary(records: Sequence[Record], texts: Texts) -> None:
    """Refuses to train a model that would give many of these rows no answer."""
    sample = _sample(records)
    if (share := sum(bool((gap := texts.gap(state)) and gap.grave) for state in sample) / len(sample)) >= MANY_ROWS:
        advice = "Train on a backbone that reads them." if is_multilingual(texts.tokenizer) else _ADVICE
        raise SetupError(f"This backbone's vocabulary cannot read about {share:.0%} of the rows. {advice}")


def language_notice(records: Sequence[Record], tokenizer: Tokenizer) -> str:
    if is_multilingual(tokenizer):
        return ""
    sample = _sample(records)
    if (share := sum(bool(language_gap(state, ["en"])) for state in sample) / len(sample)) < MANY_ROWS:
        return ""
    return (
        f"About {share:.0%} of the rows do not look like English, and this encoder knows few of their words. {_ADVICE}"
    )


def _sample(records: Sequence[Record]) -> list[Text]:
    return [record.request.state for record in random.Random(0).sample(records, min(len(records), SAMPLED_ROWS))]
