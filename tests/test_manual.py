"""Runs the commands and the Python of the README and the task pages, and checks the results that they show.

A `json` or `text` block straight after a command shows a part of its output, and so does a comment after a `print`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from markdown_it import MarkdownIt

from tests.support import BIN, ROOT, running_server
from tests.training.tables import read_table, write_table

TASKS = ["api", "python", "grading", "evaluation", "training", "pipes", "production", "agents"]
ADDRESS = "http://127.0.0.1:30171"
NOT_RUN = ("hf upload",)  # It would publish a model.
FAILING = re.compile(r"# Exits with (\d)$")
PRINTED = re.compile(r"^ *print\(.*\)  # (.*)$", re.MULTILINE)


def blocks(page):
    """Each code block's language and content, and the block of output that follows it, if one does."""
    tokens = MarkdownIt().parse((ROOT / f"{page}.md").read_text())
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.info in ("sh", "python"):
            yield token.info, token.content, after if after and after.info in ("json", "text") else None


def commands(script):
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        with suppress(ValueError):  # A quotation goes on in the next line.
            shlex.split(command, comments=True)
            if not line.endswith("\\\n"):
                yield command.strip()
                command = ""


def assert_shows(shown, found):
    if isinstance(shown, dict):
        for key, part in shown.items():
            assert_shows(part, found[key])
    elif isinstance(shown, list):
        for part, own in zip(shown, found, strict=True):
            assert_shows(part, own)
    else:
        assert found == (pytest.approx(shown, abs=0.03) if isinstance(shown, float) else shown)


def users_files(folder):
    """Makes the files that the pages ask a reader to bring."""
    for name in ("examples", "configs"):
        shutil.copytree(ROOT / name, folder / name)
    tickets = read_table(ROOT / "examples" / "tickets.csv")
    tagged = [[row["text"], row["team"] + ";refund" * (row["asks_refund"] == "Yes")] for row in tickets]
    write_table(folder / "your-rows.csv", tagged, ["text", "tags"])
    write_table(folder / "your-test-rows.csv", [["Where is my order?", "shipping"]], ["text", "team"])
    team = json.loads((ROOT / "examples" / "questions.json").read_text())["team"]
    (folder / "your-questions.json").write_text(json.dumps({"team": team}))
    for name in ("labelled.jsonl", "log.jsonl"):
        shutil.copy(ROOT / "examples" / "rag-log.jsonl", folder / name)


def label_the_scored_table(folder):
    """Does what the reader of production.md does in a spreadsheet."""
    rows, usual = (
        read_table(folder / "runs/week-2/answers.scored.csv"),
        re.compile("parcel|charged|password|stock|box|invoice"),
    )
    labelled = [(row | {"team": "" if usual.search(row["text"]) else "app"}).values() for row in rows]
    write_table(folder / "labelled.csv", labelled, rows[0])


class Reader:
    """Does what a page says, in a folder of its own. A server that it starts takes the place of the last."""

    def __init__(self, folder, url, servers):
        self.folder, self.url, self.servers = folder, url, servers

    def run(self, *command, status=0):
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        command = [part.replace(ADDRESS, self.url) for part in command]
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result
        return result.stdout

    def type(self, command):
        if command.startswith("serve-head"):
            self.servers.close()
            flags = shlex.split(re.sub(r" --port \d+", "", command), comments=True)[1:]
            self.url = self.servers.enter_context(running_server(*flags, cwd=self.folder))["serving"]
        elif not command.startswith(("make serve", *NOT_RUN)):  # The default server is running already.
            if " labelled.csv" in command:
                label_the_scored_table(self.folder)
            status = int(found[1]) if (found := FAILING.search(command)) else 0
            output = self.run("bash", "-o", "pipefail", "-c", command, status=status)
            assert not (command.startswith("curl") and output.startswith('{"error"')), output
            return output
        return ""


@pytest.mark.full
@pytest.mark.parametrize("page", ["README", *(f"docs/{name}" for name in TASKS)])
def test_a_page_does_what_it_says(page, server, tmp_path):
    users_files(tmp_path)
    program = ""
    with ExitStack() as servers:
        reader = Reader(tmp_path, server["serving"], servers)
        for language, code, shown in blocks(page):
            if language == "python":
                program += code + "".join(f"{name}()\n" for name in re.findall(r"^def (test_\w+)", code, re.MULTILINE))
                continue
            *_, output = map(reader.type, commands(code))
            if shown and shown.info == "json":
                assert_shows(json.loads(shown.content), json.loads(output))
            elif shown:
                assert " ".join(shown.content.split()) in " ".join(output.split())
        if program:
            assert reader.run(sys.executable, "-c", program).splitlines() == PRINTED.findall(program)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    pages = [
        *ROOT.glob("*.md"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("examples/*.md"),
        *ROOT.glob("model/bundled/*/*.md"),
    ]
    broken = []
    for page in pages:
        for name, anchor in re.findall(r"]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert len(pages) > 20
    assert not broken
