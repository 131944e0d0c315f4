"""Small tables whose labels a random encoder can learn, and the command that trains on them."""

import csv

import train_head

WORDS = {"billing": "invoice", "sales": "price", "shipping": "parcel"}
UNRELATED = "z" * 60


def row(number):
    team, urgent = list(WORDS)[number % 3], number % 2
    text = f"{WORDS[team]} {WORDS[team]} {'now now' if urgent else 'later later'} {number}"
    return [text, team, ["No", "yes"][urgent]]


def write_table(path, rows, header=("text", "team", "urgent"), encoding="utf-8", **form):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **form).writerows([header, *rows])
    return path


def read_table(path, encoding="utf-8-sig", **form):
    with path.open(newline="", encoding=encoding) as file:
        return list(csv.DictReader(file, **form))


def train(place, output, *flags, data=None, columns=("team", "urgent")):
    labels = [part for column in columns for part in ("--label-column", column)]
    usual = {"--backbone": place / "bert", "--config": place / "recipe.toml"}
    common = ["--text-column", "text", *(f"{flag}={value}" for flag, value in usual.items() if flag not in flags)]
    inputs = data if isinstance(data, list) else [data or place / "rows.csv"]
    train_head.main(list(map(str, [*inputs, *common, *labels, "--output", output, *flags])))
    return output
