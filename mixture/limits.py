"""Pairs of records, made by rule, in which one number or date moves to the other side of a limit."""

import datetime
import operator
import random
from collections.abc import Iterator, Sequence

from mixture.records import Json, noul, record

FILLER_WORDS = 85

# What is measured, how a value is written, its usual size, and a sentence that states it.
_AMOUNTS = (
    ("suitcase weight", "{} kg", 25, "At the desk the suitcase came to {}."),
    ("oven temperature", "{} degrees", 200, "The oven is showing {} right now."),
    ("monthly rent", "{} euros", 900, "The landlord is asking {} a month in rent."),
    ("essay length", "{} words", 2000, "My essay ended up at {}."),
    ("river level", "{} cm", 140, "This morning the gauge put the river level at {}."),
    ("response time", "{} ms", 300, "The probe logged a response time of {}."),
    ("disk usage", "{}%", 45, "Disk usage on the build host stands at {}."),
    ("hotel bill", "${}", 400, "we checked out and the hotel bill was {}"),
    ("driving speed", "{} km/h", 80, "The camera recorded a driving speed of {}."),
    ("group size", "{} people", 14, "Our group will be {} in all."),
    ("tank pressure", "{} bar", 60, "Tank pressure has settled at {}."),
    ("donation", "£{}", 5000, "A donation of {} arrived from the estate."),
)
_COMPARISONS = (
    *((text, operator.gt) for text in ("above {}", "more than {}", "over {}")),
    *((text, operator.lt) for text in ("below {}", "less than {}", "under {}")),
    *((text, operator.ge) for text in ("at least {}", "{} or more")),
    *((text, operator.le) for text in ("at most {}", "no more than {}", "within the limit of {}")),
)
_EVENTS = (
    ("permit was issued", "The council issued the permit on {}."),
    ("thesis was handed in", "I handed in my thesis on {}."),
    ("boiler was serviced", "Boiler last serviced: {}."),
    ("entry was received", "Your competition entry reached us on {}."),
    ("lease was signed", "Both tenants signed the lease on {}."),
    ("sample was taken", "Soil sample taken {}, north field."),
)
_DATE_FORMS = (
    "{0:%Y-%m-%d}",
    "{0.day} {0:%B %Y}",
    "{0:%B} {0.day}, {0:%Y}",
    "{0:%b} {0.day} {0:%Y}",
)


def amounts(pairs: int, rng: random.Random) -> Iterator[Json]:
    for _ in range(pairs):
        (name, unit, usual, sentence), (phrase, holds) = rng.choice(_AMOUNTS), rng.choice(_COMPARISONS)
        limit = round(usual * rng.uniform(0.4, 1.4))
        shape, condition = rng.randrange(3), phrase.format(unit.format(limit))
        reach = max(1, round(limit * rng.choice((0.02, 0.1, 0.3, 0.55))))
        for value in (limit - rng.randint(1, reach), limit + rng.randint(1, reach)):
            written, label = unit.format(value), holds(value, limit)
            if shape == 0:
                yield record("limits", sentence.format(written), [noul(f"Is the {name} {condition}?", label)])
            elif shape == 1:
                state = {name.replace(" ", "_"): written}
                yield record("limits", state, [noul(f"The {name} is {condition}.", label)])
            else:
                state = {"rule": f"The {name} must be {condition}.", "case": sentence.format(written)}
                ask = {"type": "choice", "instructions": "Apply the rule.", "criteria": {"meets": None, "breaks": None}}
                yield record("limits", state, [ask | {"label": "meets" if label else "breaks"}])


def amid(rows: Sequence[Json], filler: Sequence[str], rng: random.Random) -> Iterator[Json]:
    """Every third pair stands after unrelated text. That makes it long enough for a model's shared layers."""
    for at in range(0, len(rows), 2):
        lead = " ".join(" ".join(rng.sample(filler, 8)).split()[:FILLER_WORDS]) if at % 3 == 0 else ""
        for row in rows[at : at + 2]:
            state = row["state"]
            padded = f"{lead}. {state}" if isinstance(state, str) else {"background": lead, **state}
            yield row | {"state": padded} if lead else row


def dates(pairs: int, rng: random.Random) -> Iterator[Json]:
    for _ in range(pairs):
        (event, sentence), form = rng.choice(_EVENTS), rng.choice(_DATE_FORMS)
        limit = datetime.date(2019, 1, 1) + datetime.timedelta(rng.randrange(3000))
        shown = (form if rng.random() < 0.7 else rng.choice(_DATE_FORMS)).format(limit)
        in_state, early, reach = rng.random() < 0.5, rng.random() < 0.5, rng.choice((9, 60, 200, 900))
        for days in (-rng.randint(1, reach), rng.randint(1, reach)):
            state = sentence.format(form.format(limit + datetime.timedelta(days)))
            claim = f"The {event} {'before' if early else 'after'} {'the deadline' if in_state else shown}."
            yield record("dates", f"The deadline was {shown}. " * in_state + state, [noul(claim, (days < 0) == early)])
