"""eval-head as a filter between standard input and output."""

import io
import itertools
import json
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

import eval_head
from schema_head.data import streams
from schema_head.data.records import BadRow
from schema_head.data.tables import Reading
from schema_head.evaluation import pipe
from schema_head.protocol import SetupError
from schema_head.scoring.outcomes import Reply
from tests.support import BIN, NOUL, QUESTIONS, assert_same, request


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(NOUL))
    return tmp_path / "q.json"


def states(data, **reading):
    rows = streams.stream_rows(io.BytesIO(data), Reading(**{"questions": NOUL} | reading))
    return [row.message if isinstance(row, BadRow) else row.request.state for row in rows]


@pytest.mark.parametrize(
    ("line", "columns", "state"),
    [
        ("\ufeffIt is late.\r", None, "It is late."),
        ('"Two\\nlines"', None, "Two\nlines"),
        ('"Late" is "mild"', None, '"Late" is "mild"'),
        ("{name} is missing from the mail", None, "{name} is missing from the mail"),
        ("[urgent] 404", "text", "[urgent] 404"),
        ('{"state": {"a": 1}, "other": "x"}', "text", {"a": 1}),
        ('{"Text": "Late.", "state": "Ohio"}', "text", "Late."),
        ('{"Subject": "A", "Body": "B", "c": 1}', ("Subject", "Body"), {"Subject": "A", "Body": "B"}),
        ('{"text": "Late.", "q": true}', None, {"text": "Late."}),
    ],
)
def test_a_line_is_a_text_or_an_object(line, columns, state):
    assert states(f"{line}\n".encode(), text_column=columns) == [state]


def test_a_bad_line_is_one_row_with_its_cause(monkeypatch):
    monkeypatch.setattr(streams, "LINE_BYTES", 40)
    lines = [b"", b"caf\xe9", b'{"text": "cut', b'{"body": "a"}', b'{"text": " "}', b"x" * 130, b"Fine."]
    causes = ["empty", "not utf-8", "JSON", "no field 'text'", "no text", "over the limit", "Fine."]
    assert all(map(str.__contains__, found := states(b"\n".join(lines), text_column="text"), causes))
    assert len(found) == len(causes)
    assert states(b"caf\xe9", encoding="cp1252") == ["café"]
    assert "--questions" in states(b"Late.", questions={})[0]
    with pytest.raises(SetupError, match="Convert it"):
        states("Late.".encode("utf-16"), encoding="utf-16")


def test_each_line_is_answered_before_the_next_is_sent(tiny_folder, scorer, questions, tmp_path):
    command = [BIN / "eval-head", "-", "--questions", questions, "--model", tiny_folder, "--output", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True, cwd=tmp_path) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        first, bad, own = ask("It is late."), ask('{"cut'), ask(json.dumps(request() | {"id": "T-7"}))
        rest, messages = process.communicate()
    assert_same(first, scorer.score(request("It is late.", NOUL)))
    assert (first["id"], own["id"], own["answers"].keys()) == ("stdin:1", "T-7", QUESTIONS.keys())
    assert bad["error"]["message"].startswith("stdin, line 2: ")
    assert (rest, process.returncode, "1 of the rows" in messages) == ("", 1, True)
    assert list(tmp_path.iterdir()) == [questions]


def test_with_a_url_it_needs_no_torch_and_a_closed_pipe_ends_it_quietly(theirs, questions):
    code = "import sys, eval_head; sys.exit(eval_head.main() or 'torch' in sys.modules or 'numpy' in sys.modules)"
    theirs.script = lambda body: (200, {}, {"model": body["state"], "answers": {}})
    command = [sys.executable, "-c", code, "-", "--questions", questions, "--url", theirs.url, "--output", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, bufsize=0) as process:

        def endless():
            with suppress(BrokenPipeError):
                for number in itertools.count():
                    process.stdin.write(f"n{number}\n".encode())

        (writer := threading.Thread(target=endless)).start()
        assert [json.loads(process.stdout.readline())["model"] for _ in range(50)] == [f"n{n}" for n in range(50)]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
        writer.join()


def test_lines_keep_their_order_and_only_so_many_are_read_ahead(capfd):
    counts, leads = {"read": 0, "answered": 0}, []

    def rows():
        for row in streams.stream_rows(io.BytesIO("".join(f"n{n}\n" for n in range(3000)).encode()), Reading(NOUL)):
            counts["read"] += 1
            yield row

    def backwards(bodies):
        for at, body in reversed(list(enumerate(bodies))):
            leads.append(counts["read"] - counts["answered"])
            counts["answered"] += 1
            yield at, Reply({"model": body["state"]}, 0)

    assert pipe.pipe(rows(), backwards, {}, 1) == 0
    assert [json.loads(line)["model"] for line in capfd.readouterr().out.splitlines()] == [f"n{n}" for n in range(3000)]
    assert max(leads) <= 2 * pipe.MOST_ROWS + 1


def test_a_table_can_be_sent_to_standard_output(label_model, place, capfd):
    assert eval_head.main(list(map(str, [place / "rows.csv", "--model", label_model, "--output", "-"]))) == 0
    lines = [json.loads(line) for line in capfd.readouterr().out.splitlines()]
    assert [(line["id"], line["answers"]["team"]["choice"]) for line in lines[:2]] == [
        ("rows:2", "billing"),
        ("rows:3", "sales"),
    ]
    assert len(lines) == 180


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("- --output run", "save the rows in a file"),
        ("- a.csv --output -", "either - or files"),
        ("- --output - --min-accuracy 0", "--min-accuracy needs a folder"),
        ("- --output - --grader refusal", "--grader needs a folder"),
        ("- --output - --model base --model large", "comparing models"),
    ],
)
def test_what_a_pipe_cannot_do_is_refused(flags, cause, capsys):
    with pytest.raises(SystemExit):
        eval_head.main(flags.split())
    assert cause in capsys.readouterr().err
