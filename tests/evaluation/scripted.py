"""Evaluations whose answers the test chooses."""

import csv
import json
from contextlib import nullcontext
from html.parser import HTMLParser

from schema_head.data.inputs import find_files
from schema_head.data.tables import Reading
from schema_head.evaluation.job import Job, evaluate
from schema_head.protocol import RequestError
from schema_head.scoring.outcomes import Reply

TRAINED = {"x_trained": True}


def choice(*names):
    return {"type": "choice", "instructions": "Which?", "criteria": dict.fromkeys(names)}


class Scripted:
    """`script` takes a state. It gives the index of an option, its probability, and optionally a warning or TRAINED."""

    def __init__(self, name, script):
        self.identity, self.script = {"model": name, "fingerprint": name, "temperatures": {}}, script

    def outcomes(self, bodies):
        for index, body in enumerate(bodies):
            if (found := self.script(body["state"])) is None:
                yield index, RequestError("too_long", f"The state has {len(body['state'])} tokens and the limit is 3.")
                continue
            at, p, *warnings = found
            answers = {key: self.answer(question, at, p, body) for key, question in body["questions"].items()}
            metadata = TRAINED if warnings == [TRAINED] else {"x_warnings": warnings}
            yield index, Reply({"answers": answers, "metadata": metadata}, 1.0)

    @staticmethod
    def answer(question, at, p, body):
        options = question["criteria"]
        legend = {str(n): text for n, text in enumerate(options)} if question["type"] == "score" else None
        shares = {name: p if n == at else (1 - p) / (len(options) - 1) for n, name in enumerate(legend or options)}
        evidence = {"x_evidence": [{"text": body["state"][-9:]}]} if body.get("options", {}).get("evidence") else {}
        return {"type": question["type"], "probabilities": shares, "legend": legend, **evidence}


def run(folder, rows, question, max_error=None, key="team", header=None, evidence=False, **scripts):
    """Each row is a text and a label. Returns the page's path, and the content of report.json."""
    with (folder / "log.csv").open("w", newline="", encoding="utf-8") as file:
        numbered = ((f"id-{number}", *row) for number, row in enumerate(rows))
        csv.writer(file).writerows([header or ("id", "text", key), *numbered])
    files = find_files([folder / "log.csv"], Reading({key: question}, "text"))
    job = Job(files, folder / "out", {"evidence": True} if evidence else {}, None, max_error, None)
    evaluate(job, {name: lambda n=name: nullcontext(Scripted(n, scripts[n])) for name in scripts})
    return folder / "out" / "report.html", json.loads((folder / "out" / "report.json").read_text())


def parsed(path):
    """A page's tags, and its words without its style and script."""
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, _: (tags.append(tag), texts.append(" " * (tag in ("td", "th", "p"))))
    parser.handle_data = lambda text: parser.cdata_elem in ("script", "style") or texts.append(text)
    parser.feed(path.read_text())
    return tags, " ".join("".join(texts).split())
