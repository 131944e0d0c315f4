import json
import random
import re
from collections import Counter

import pytest

from benchmarks.behaviour_cases import KINDS
from benchmarks.workloads import read_records
from mixture import claims, grounding, limits, long_texts, threads, verdicts
from mixture.__main__ import HELD_ROWS, build
from mixture.expand import expand
from mixture.public import sample
from mixture.records import noul, record
from mixture.tasks import TaskFile
from schema_head.render.prose import prose


def rows(source, question):
    return [record(source, f"Text {n} of {source}. " * 20, [question]) for n in range(200)]


INTENT = {"type": "choice", "instructions": "Which?", "criteria": {"a": None, "b": None, "c": None}, "label": "a"}
SOURCES = {
    "boolq": rows("boolq", noul("Does the text mention rain?", True)),
    "clinc150": rows("clinc150", INTENT),
    "dbpedia": rows("dbpedia", INTENT),
    "snips": rows("snips", INTENT),
    "evouna": [
        {
            "source": "evouna",
            "state": {"question": f"Q{n}", "reference": f"right {n}/fine {n}", "response": f"It is {word} {n}."},
            "questions": {"correct": noul(wording, (word == "right") != ("wrong" in wording))},
        }
        for n in range(20)
        for word in ("right", "off")
        for wording in ("Correct?", "Is it wrong?")
    ],
}


@pytest.fixture(scope="module")
def built():
    return build(SOURCES, ["snips"], public=360, seed=0, pairs=50)


def test_every_record_can_be_trained_on(built, tmp_path):
    path = tmp_path / "mixture.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in built))
    records = list(read_records([path]))
    assert all(r.gold.keys() | r.soft.keys() == r.request.questions.keys() for r in records)
    assert {"long_states", "many_options", "near_twins", "unreadable", "written_facts"} < {r.source for r in records}


def test_the_named_files_are_drawn_as_often_as_they_are_named(built):
    twice = Counter(row["source"] for row in build(SOURCES, [], public=360, seed=0, files=["contrasts"] * 2))
    assert [source for source in twice if source.startswith("written")] == ["written_contrasts"]
    assert twice["written_contrasts"] == 2 * sum(row["source"] == "written_contrasts" for row in built)
    assert twice["long_states"]


def test_a_held_out_source_is_unchanged_and_used_for_nothing_else(built):
    assert [row for row in built if "of snips" in prose(row["state"])] == SOURCES["snips"][:HELD_ROWS]


def test_a_teacher_softens_the_public_labels_alone(scorer, tmp_path):
    levels = {"type": "score", "instructions": "How much?", "criteria": ["little", "some", "much"], "label": 2}
    sources = {name: SOURCES[name] for name in ("boolq", "clinc150", "snips")} | {"emobank": rows("emobank", levels)}
    plain, softened = (build(sources, ["snips"], 30, 0, ["contrasts"], teacher) for teacher in (None, scorer))
    changed = [after for before, after in zip(plain, softened, strict=True) if before != after]
    assert changed == [row for row in softened if row["source"] in ("boolq", "clinc150", "emobank")]
    path = tmp_path / "taught.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in changed))
    for read in read_records([path]):
        answer = scorer.score(read.body)["answers"]["q0"]
        shares = answer.get("probabilities") or {"true": answer["noul"], "false": 1 - answer["noul"]}
        halves = {name: (p + (name == read.gold["q0"].name)) / 2 for name, p in shares.items()}
        assert read.soft["q0"] == pytest.approx(halves, abs=1e-4)


def test_no_text_of_the_behaviour_cases_is_trained_on(built):
    """Neither a whole sentence of four words or more, nor any run of six words."""

    def pieces(asks):
        for state, question in asks:
            for text in map(
                prose, (*(state.values() if isinstance(state, dict) else [state]), question["instructions"])
            ):
                for sentence in re.split(r"[.!?:\n]", text.lower()):
                    words = tuple(re.findall(r"[\w']+", sentence))
                    if len(words) >= 4:
                        yield from (words[at : at + 6] for at in range(max(1, len(words) - 5)))

    cases = set(pieces(ask for kind in KINDS.values() for case in kind() for ask in case.asks))
    assert len(cases) > 100
    assert not cases.intersection(pieces((row["state"], ask) for row in built for ask in row["questions"].values()))


def test_a_reworded_noul_is_flipped_exactly_when_it_is_negated():
    asked = [row["questions"]["q0"] for row in sample({"boolq": SOURCES["boolq"]}, 200, random.Random(0))]
    assert len({ask["instructions"] for ask in asked}) == 4
    assert all(ask["label"] != bool(re.search("not|n't", ask["instructions"])) for ask in asked)


def test_a_catch_all_is_right_exactly_when_the_gold_is_gone():
    asked = [row["questions"]["q0"] for row in sample({"clinc150": SOURCES["clinc150"]}, 200, random.Random(0))]
    assert {(len(ask["criteria"]), "a" in ask["criteria"], ask["label"] == "a") for ask in asked} == {
        (3, True, True),
        (4, True, True),
        (3, False, False),
    }


def test_an_opposite_wording_swaps_label_and_criteria():
    ask = {"type": "noul", "wordings": ["Wet?"], "opposites": ["Dry?"], "criteria": {"true": "Rain", "false": "Sun"}}
    content = TaskFile.model_validate({"task": [{"name": "t", "questions": [ask], "rows": [["Pouring.", True]] * 30}]})
    asked = [ask for row in expand("s", content, random.Random(0)) for ask in row["questions"].values()]
    assert {(a["instructions"], a["label"], a["criteria"]["true"]) for a in asked} == {
        ("Wet?", True, "Rain"),
        ("Dry?", False, "Sun"),
    }


def test_a_padded_pair_differs_only_in_its_value():
    rng = random.Random(0)
    plain = [*limits.amounts(30, rng), *limits.dates(30, rng)]
    padded = list(limits.amid(plain, [f"filler {n} " * 9 for n in range(20)], rng))
    assert [row["questions"] for row in padded] == [row["questions"] for row in plain]
    assert all(prose(old["state"]) in prose(new["state"]) for old, new in zip(plain, padded, strict=True))
    leads = [re.findall(r"filler \d+", prose(row["state"])) for row in padded]
    assert (leads[::2], sum(map(bool, leads))) == (leads[1::2], 40)


def test_a_limits_pair_differs_in_its_label_and_the_label_is_right():
    amounts, dates = (list(make(200, random.Random(0))) for make in (limits.amounts, limits.dates))
    labels = [row["questions"]["q0"]["label"] for row in amounts + dates]
    assert all(first != second for first, second in zip(labels[::2], labels[1::2], strict=True))
    checked = Counter()
    for row in amounts + dates:
        ask = row["questions"]["q0"]
        text = f"{prose(row['state'])} {ask['instructions']}"
        if row["source"] == "dates" and len(days := re.findall(r"\d{4}-\d+-\d+", text)) == 2:
            day, limit = days[::-1] if "deadline" in text else days
            assert ask["label"] == ((day < limit) == ("before" in text))
            checked["dates"] += 1
        elif row["source"] == "limits" and ask["type"] == "noul":
            value, limit = map(int, re.findall(r"\d+", text))
            assert ask["label"] == ((value < limit) == bool(re.search("below|less|under|most|no more|within", text)))
            checked["limits"] += 1
    assert min(checked["dates"], checked["limits"]) > 30


def test_the_unseen_tasks_are_only_ever_held_out(built):
    held = build(SOURCES, ["written_unseen"], public=0, seed=0, files=[])
    assert {row["source"] for row in held} == {"written_unseen"}
    assert not {prose(row["state"]) for row in held} & {prose(row["state"]) for row in built}


def test_a_verdict_keeps_its_meaning_as_a_grade_and_in_a_comparison():
    for row in verdicts.grades(SOURCES["evouna"], 60, random.Random(0)):
        shares = row["questions"]["q0"]["soft_label"]
        assert shares[-1 if "right" in row["state"]["response"] else 0] == verdicts.END_SHARE
    for row in verdicts.comparisons(SOURCES["evouna"], 60, random.Random(0)):
        ask, (question, _, *sides) = row["questions"]["q0"], row["state"].values()
        rights = [side.rstrip(".").endswith(f"right {question[1:]}") for side in sides]
        assert rights == [name == ask["label"] for name in ask["criteria"]]


def test_a_buried_text_is_whole_among_the_others():
    claims = [
        record("fool_me_twice", {"evidence": f"Fact {n}.", "claim": f"{n}"}, [noul("So?", True)]) for n in range(9)
    ]
    filler = [f"Other {n}. " * 30 for n in range(99)]
    for row in long_texts.buried({"fool_me_twice": claims}, filler, 20, random.Random(0)):
        assert re.findall(r"Fact (\d)", row["state"]["evidence"]) == [row["state"]["claim"]]
        assert len(row["state"]["evidence"]) > 500


def test_a_whole_has_the_label_of_most_of_its_texts():
    def review(n, levels):
        ask = {"type": "score", "instructions": "How was it?", "criteria": levels, "label": levels.index(n)}
        return {"state": f"It was {n}, all in all, said the guest.", "questions": {"overall": ask}}

    reviews = [review(n, levels) for n in ("bad", "good") for levels in (["bad", "good"], ["good", "bad"])] * 99
    for row in long_texts.wholes({"cebab": reviews}, 20, random.Random(0)):
        ask = row["questions"]["q0"]
        assert Counter(re.findall("bad|good", row["state"])).most_common(1)[0][0] == ask["criteria"][ask["label"]]


def test_a_shortened_document_supports_a_claim_exactly_when_it_keeps_the_evidence():
    def supported(row):
        ask = row["questions"]["q0"]
        return ask["label"] != any(ask["instructions"] == shape[-1] for shape in grounding._SHAPES)

    ask, others = noul("Supported? Claim: Otters hold hands.", True), [f"Line {n} here." for n in range(60)]
    evidence = "Sleeping otters hold hands."
    page = {"state": "\n".join([*others, evidence]), "questions": {"c": ask}, "evidence": {"c": [[evidence]]}}
    pages = list(grounding.web_pages([page] * 20, random.Random(0)))
    assert all(supported(row) and evidence in prose(row["state"]) for row in pages)
    assert min(len(prose(row["state"])) for row in pages) < len(page["state"]) / 2
    article = {"state": "\n\n".join([*others[:3], evidence]), "questions": {"c": ask}}
    news = list(grounding.news([article] * 60, 60, random.Random(0)))
    assert {(supported(row), evidence in prose(row["state"])) for row in news} == {(True, True), (False, False)}


def test_an_altered_claim_differs_in_one_number_or_name_from_its_context():
    context, rng = "The mill in Arden was built in 1820 by the Hales, and sold in 1904.", random.Random(0)
    twins = {claims.altered("The mill in Arden dates from 1820.", context, rng) for _ in range(20)}
    assert twins == {"The mill in Hales dates from 1820.", "The mill in Arden dates from 1904."}
    assert claims.altered("The mill is old.", context, rng) is None


def test_a_source_keeps_each_claims_and_questions_label():
    source = {
        "chunks": ["One.", "Two."],
        "claims": [(f"{'true' if n % 2 else 'false'} {n}", bool(n % 2)) for n in range(9)],
        "questions": [(f"{'true' if n % 2 else 'false'} {n}?", bool(n % 2)) for n in range(4)],
    }
    rows = list(expand("s", TaskFile.model_validate({"source": [source]}), random.Random(0)))
    asked = [
        (prose(row["state"]) + ask["instructions"], ask["label"]) for row in rows for ask in row["questions"].values()
    ]
    assert len(asked) == 13
    assert all(("true" in text) == (label in (True, "yes")) for text, label in asked)


def test_an_emails_label_is_that_of_its_new_part_unless_that_only_points_at_the_old():
    task = [record("t", word, [noul("Good?", word == "good")]) for word in ("good", "bad")]
    kinds = Counter()
    for row in threads.emails([task], 300, random.Random(0)):
        own = re.findall(r"(?m)^(> )?(good|bad)$", row["state"])
        unmarked = [word for mark, word in own if not mark]
        assert row["questions"]["q0"]["label"] == ((unmarked or [own[0][1]])[0] == "good")
        kinds[len(own), bool(own[0][0])] += 1
    assert len(kinds) == 4


def test_graded_rows_keep_their_labels_and_a_held_out_source_is_never_trained_on(tmp_path):
    def graded_rows(grader, label, **fields):
        return [{"grader": grader, "fields": fields, "label": label}] * 30

    sources = SOURCES | {name: rows(name, INTENT) for name in ("cebab", "emobank", "stsb_captions")}
    turn = {"message": "Hi.", "response": "word " * 20, "source": "A page."}
    sources |= {
        "begin_wow": [record("begin_wow", turn, [INTENT])] * 20,
        "faithfulness_expertqa": graded_rows("faithfulness", False, question="Q", context="C", answer="A."),
        "faithfulness_q2": graded_rows("faithfulness", False, context="Kept out.", answer="A."),
        "preference_ukp": graded_rows("preference", "b", question="Q", response_a="A", response_b="B"),
        "relevance_clapnq": graded_rows("relevance", True, question="Q", passage="P"),
        "rubric_ukp": graded_rows("rubric", 1, instructions="Good?", levels=["No", "Yes"], answer="A"),
    }
    built = build(sources, ["faithfulness_q2"], 0, 0, ["replies"], grading=100, rehearse=5)
    (path := tmp_path / "mixture.jsonl").write_text("".join(json.dumps(row) + "\n" for row in built))
    labels = Counter((one.source, one.gold["q0"].name) for one in read_records([path]) if "q0" in one.gold)
    assert {pair: count for pair, count in labels.items() if pair[0] in sources} == {
        ("faithfulness_expertqa", "false"): 8,
        ("faithfulness_q2", "false"): 30,
        ("preference_ukp", "B"): 10,
        ("relevance_clapnq", "true"): labels["relevance_clapnq", "true"],
        ("relevance_clapnq", "yes"): 14 - labels["relevance_clapnq", "true"],
        ("rubric_ukp", "1"): 9,
    }
