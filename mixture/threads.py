"""Emails made by rule from short labelled messages: a new one with an older one, which has another label, quoted."""

import random
import textwrap
from collections.abc import Iterator, Sequence

from mixture.records import Json

NUDGE_SHARE = 0.15  # Of the emails. Their new part only points at the old, whose label then counts.

_SENDERS = ("Front Desk", "accounts@example.org", "J. Okafor", "Marta <m@example.com>", "Help Centre", "you", "R Lind")
_DAYS = ("Mon, 3 Mar 2025 at 09:12", "14/06/2024 16:40", "Friday, October 4, 2024 8:05 AM", "Jan 9, 2023", "2025-05-20")
_SUBJECTS = ("Re: your message", "RE: Enquiry", "Re: Re: hello", "Ticket 5521", "Follow-up")
_CLOSINGS = ("", "", "", "\n\nThanks", "\n\nRegards,\nSam", "\n\nSent from my phone", "\n--\nA. Novak")
_NUDGES = ("Any news on this?", "See below.", "Forwarding this one to you.", "Bumping my note underneath.", "FYI")


def _quoted(text: str, rng: random.Random) -> tuple[str, bool]:
    """The text as one of the common mail programs quotes it, and whether each of its lines is marked."""
    sender, day, subject = (rng.choice(own) for own in (_SENDERS, _DAYS, _SUBJECTS))
    marked = textwrap.indent(textwrap.fill(text, rng.choice((60, 72, 400))), "> ")
    headers = f"From: {sender}\n{rng.choice(('Sent', 'Date'))}: {day}\nSubject: {subject}\n\n{text}"
    forms = (
        (f"On {day}, {sender} wrote:\n{marked}", True),
        (f"On {day}, {sender} wrote:\n{marked}", True),
        (marked, True),
        (f"On {day}, {sender} wrote:\n\n{text}", False),
        (f"-----Original Message-----\n{headers}", False),
        (f"{rng.choice(('', '________________' + chr(10)))}{headers}", False),
    )
    return rng.choice(forms)


def emails(tasks: Sequence[Sequence[Json]], count: int, rng: random.Random) -> Iterator[Json]:
    """`tasks` holds each task's records, which have one text and the same questions in the same order."""
    for _ in range(count):
        new = rng.choice(rows := rng.choice(tasks))
        key, ask = rng.choice(list(new["questions"].items()))
        if not (others := [row for row in rows if row["questions"][key]["label"] != ask["label"]]):
            continue
        nudge = rng.random() < NUDGE_SHARE
        quote, marked = _quoted((new if nudge else rng.choice(others))["state"], rng)
        own = (rng.choice(_NUDGES) if nudge else new["state"]) + rng.choice(_CLOSINGS)
        parts = (quote, own) if marked and not nudge and rng.random() < 0.2 else (own, quote)
        yield {"source": "emails", "state": "\n\n".join(parts), "questions": {key: ask}}
