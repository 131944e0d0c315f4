"""A small RAG log, and a scripted model that grades it by its words."""

import json

import eval_head

ALL = [
    flag
    for name in ("faithfulness", "correctness", "context_relevance", "answer_relevance", "refusal")
    for flag in ("--grader", name)
]
HOURS, RETURNS = "The shop opens at nine.", "Returns are free within 30 days."
INVENTED = "Returns cost five euros."
LOG = [
    {"id": "a", "question": "When does it open?", "context": [HOURS, RETURNS], "answer": HOURS, "reference": "Nine"},
    {"id": "b", "question": "Are returns free?", "context": [HOURS, RETURNS], "answer": f"Hi! {INVENTED}"},
    {
        "id": "c",
        "question": "Is there parking?",
        "context": [HOURS],
        "answer": "I refuse to say five.",
        "reference": "No",
    },
]


def script(body):
    """`five` is invented and wrong, `refuse` declines, and a chunk answers a question that has `open` or `free` too."""
    state, answers = body["state"], {}
    for key, question in body["questions"].items():
        asked = question.get("instructions", "")
        shown = state.get("response", state) if isinstance(state, dict) else state
        said = asked if key.startswith("claim") else str(shown)
        true = {
            "holds": any(word in said and word in asked for word in ("open", "free")),
            "declines": "refuse" in said,
            "addresses": "refuse" not in said,
        }.get(key, "five" not in said)
        answers[key] = {"type": "noul", "noul": (p := 0.9 if true else 0.1)}
        if question["type"] == "choice":
            answers[key] = {"probabilities": dict(zip(question["criteria"], (p, 1 - p), strict=True))}
    return 200, {}, {"model": "theirs", "answers": answers}


def graded(theirs, out, rows, *flags):
    """Runs the command on these rows, and returns its status."""
    (log := out.with_suffix(".jsonl")).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return eval_head.main(list(map(str, [log, *flags, "--url", theirs.url, "--output", out])))


def report(out):
    return json.loads((out / "report.json").read_text())


def asked(theirs):
    """The requests since the last call, without the command's trials."""
    bodies = [body for *_, body in theirs.seen if "probe" not in body["questions"]]
    theirs.seen.clear()
    return bodies
