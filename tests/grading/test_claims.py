"""From an answer to the statements that are checked. No model is asked."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schema_head.grading.claims import cut
from schema_head.grading.references import parts
from schema_head.grading.tables import without_tables
from schema_head.grading.thoughts import final

FACT = "The gym has two saunas."


def readings(answer, question=""):
    return [text for one in cut(answer, question).statements for text in one.readings]


def texts(answer):
    found = cut(answer)
    spans = [one.span for one in found.statements], found.skipped
    return tuple([answer[span.start : span.stop] for span in own] for own in spans)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The fee is:\n$450", ["The fee is: $450."]),
        ("The fee is:\n\n450.", ["The fee is: 450."]),
        ("The capital is:\n\n**Lyon**\n\nHope this helps!", ["The capital is: Lyon."]),
        ("Buses leave at:\n- 06:00\n- 12:30", ["Buses leave at: 06:00.", "Buses leave at: 12:30."]),
        ('"It is open. Towels are free."', ['"It is open.', 'Towels are free.".']),
        ("It is approx. 5 euros.", ["It is approx. 5 euros."]),
        ("3. Mai ist ein Feiertag.", ["3. Mai ist ein Feiertag."]),
        ("> The gym opens\r\n> at six on\r\n> Mondays.", ["The gym opens at six on Mondays."]),
        ("Silver plan\nPrice: 20\n\nGold plan:\nPrice: 35", ["Silver plan: Price: 20.", "Gold plan: Price: 35."]),
        ("## Model 2\n- No sauna\n## Model 3\n- Pool", ["Model 2: No sauna.", "Model 3: Pool."]),
        ("Banned:\n### Pool\n• Glass\n### Bar\n1) Dogs", ["Banned: Pool: Glass.", "Banned: Bar: Dogs."]),
        ("**Gold**\n- Sauna\n  - From six\n\nAll pay.", ["Gold: Sauna: From six.", "All pay."]),
        ("These are banned.\n- Glass", ["These are banned.", "These are banned: Glass."]),
        ("- **Gold:** a sauna. No pool.", ["Gold: a sauna.", "Gold: No pool."]),
        ("## Parking is free\nDogs wait.", ["Parking is free.", "Parking is free: Dogs wait."]),
        ("Dogs wait.\n\n## Free sauna", ["Dogs wait.", "Free sauna."]),
        ("Run:\n```sh\ngym init\ngym go\n```", ["Run: gym init.", "Run: gym go."]),
        ("<ul><li>Towels <b>free</b></li><li>Use <key></li></ul>", ["Towels free.", "Use <key>."]),
        ("See [the form](http://a.example/f).", ["See the form (http://a.example/f)."]),
        ("Use `rows[1]` in [2024].", ["Use rows[1] in [2024]."]),
        ("Dogs wait.\n\nSources:\n- a.pdf\n- Towels are free", ["Dogs wait.", "Towels are free."]),
        ("Dogs wait (Source: towels are free).", ["Dogs wait (Source: towels are free)."]),
        ("[1]: http://a.example 'It is free'", [": http://a.example 'It is free'."]),
        (
            "| # | Class | Day | At | Room | Mats |\n|-|-|-|-|-|-|\n| 1 | Yoga | Mon | 9 | A | ✓ | extra |",
            ["Class: Yoga, Day: Mon, At: 9, Room: A.", "Class: Yoga, Mats: yes, extra."],
        ),
        ('[{"plan": "Gold", "price": 35}]', ["plan: Gold: price: 35."]),
        ("North Dakota\nTexas\nOhio", ["North Dakota.", "Texas.", "Ohio."]),
        ("- Source: Lake Victoria\n\nReference: AB12", ["Source: Lake Victoria.", "Reference: AB12."]),
        ("Cats wait.\n\nSource: Handbook\n\nDogs welcome.", ["Cats wait.", "Dogs welcome."]),
        ("He left the following year.\n\nDogs wait.", ["He left the following year.", "Dogs wait."]),
        ("I don't know.\n- Dogs wait", ["Dogs wait."]),
        ('{"plan": "Gold"}', ["plan: Gold."]),
        (
            "The Gold plan has a sauna. It costs 35. Its pool is warm.",
            ["The Gold plan has a sauna.", "The Gold plan: It costs 35.", "The Gold plan: Its pool is warm."],
        ),
        ("Day passes cost 5. They expire at ten.", ["Day passes cost 5.", "Day passes: They expire at ten."]),
        ("Ann Low runs it all. She starts at six.", ["Ann Low runs it all.", "She starts at six."]),
        ("Ann Low teaches yoga. She starts at six.", ["Ann Low teaches yoga.", "Ann Low: She starts at six."]),
        ("Here's how:\n1. Tap Add.", ["One of the steps is this: Tap Add."]),
        ('```json\n{"answer": "Hi! Dogs wait. Cats too.", "sources": ["a.pdf"]}\n```', ["Dogs wait.", "Cats too."]),
        ("Sure, according to the documents, dogs wait, let me know if you need more.", ["dogs wait."]),
    ],
)
def test_a_statement_is_read_with_what_gives_it_meaning(answer, expected):
    assert readings(answer) == expected


@pytest.mark.parametrize(
    "filler",
    [
        "Hi Anna!",
        "Thanks for reaching out!",
        "That’s a great question.",
        "I'm sorry for the confusion.",
        "I'd be happy to help with your booking.",
        "If you have any other questions about the gym, feel free to ask.",
        "Let me know if you'd like more details!",
        "Would you like me to explain how booking works?",
        "Have a wonderful day! 😊",
        "Let me know if you need more and I'll be happy to help.",
        "Best regards,\nThe Support Team",
        "Here's what I found.",
        "<think>It has nine saunas. Or ten.</think>",
        "[Source 2]",
        "Sources: rules.pdf, page 4",
    ],
)
def test_what_claims_nothing_is_listed_as_passed_over(filler):
    for answer in (f"{FACT}\n\n{filler}", f"{filler}\n\n{FACT}"):
        assert texts(answer) == ([FACT], [filler])
        assert readings(answer) == [FACT]


@pytest.mark.parametrize(
    "sentence",
    [
        "Good news, your order has shipped!",
        "Enjoy your free breakfast!",
        "Feel free to bring your dog.",
        "Did you know that we open at night?",
        "Would you like the 20% discount?",
        "Thanks to the lift, every floor has access.",
        "Thank you for your payment of 50 euros.",
        "Let me know if you come, because towels are free.",
        "If you have any questions, call the desk.",
        "I'm sorry, the pool is closed.",
        "Welcome packs are free.",
        "Have a good breakfast before the test.",
        "Please contact the billing team.",
        "Let me know if it breaks and we will replace it.",
    ],
)
def test_a_fact_in_a_courtesy_is_checked(sentence):
    assert texts(f"{FACT} {sentence}") == ([FACT, sentence], [])


def test_assent_answers_only_a_yes_or_no_question():
    assert readings("Absolutely!", "Is parking free?") == ["Yes."]
    assert readings("Absolutely!", "Can you list the fees?") == []


def test_a_pronoun_refers_to_the_sentence_before_but_not_past_a_heading():
    first, second, third, fourth = cut(f"{FACT} Members use it daily. Dogs wait.\n## Bar\nIt is shut.").statements
    assert [one.before for one in (first, second, third, fourth)] == [None, first, None, None]


@pytest.mark.parametrize(
    ("answer", "missing", "others"),
    [
        ("The documents do not say when it opens.", ["when it opens"], []),
        ("I'm sorry, but I couldn't find any information about lockers in the provided context.", ["lockers"], []),
        ("There is no mention of lockers, but they cost 2 euros.", ["lockers"], ["they cost 2 euros."]),
        ("While the text doesn't mention towels, they are free.", ["towels"], ["they are free."]),
        ("Dogs wait, but the fee is not specified.", ["the fee"], ["Dogs wait."]),
        ("The context has nothing on fees, so I can't answer that. Please contact the desk.", ["fees"], []),
        ("I don't have that information.", ["this question: What is it"], []),
        ("The policy does not cover floods.", [], ["The policy does not cover floods."]),
        ("Towels are not provided.", [], ["Towels are not provided."]),
    ],
)
def test_saying_that_the_context_lacks_something(answer, missing, others):
    (statement,) = cut(answer, "What is it?").statements
    assert (list(statement.missing), list(statement.readings)) == (missing, others)


def test_a_claim_is_the_users_own_words():
    answer = json.dumps({"answer": 'The **café** is shut [1]. Say "hi"\n😀 there.'})
    assert texts(answer)[0] == ["The **caf\\u00e9** is shut [1].", 'Say \\"hi\\"\\n\\ud83d\\ude00 there.']


MARKS = [
    *'\n\n\n \t\r>#-*_`|:.!?"[](){}\\\u00a0\x00•',
    "\n- ",
    "\n1. ",
    "\n7. ",
    "\n## ",
    "\n```\n",
    "\n|-|-|\n",
    "**",
    "<p>",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*MARKS, *[None] * 10]), max_size=30))
def test_no_word_goes_unread(pieces):
    words = [f"zq{at}x" for at, piece in enumerate(pieces) if piece is None]
    answer = "".join(piece or f" zq{at}x " for at, piece in enumerate(pieces))
    found = cut(answer)
    read = " ".join(text for one in found.statements for text in one.readings)
    assert [word for word in words if word not in read] == []
    assert all(0 <= one.span.start < one.span.stop <= len(answer) for one in found.statements)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("<think>A</think>\nB", "B"),
        ("A</think>B", "B"),
        ("<think>A", ""),
        ("Use `<think>` tags.", "Use `<think>` tags."),
    ],
)
def test_reasoning_is_no_part_of_the_answer(answer, expected):
    assert final(answer) == expected


def test_a_table_becomes_sentences():
    assert (
        without_tables("See:\n\n| A | B |\n|-|-|\n| 1 | 2 |\n| 3 | 4 |\n\nBye")
        == "See:\n\nA: 1, B: 2. A: 3, B: 4.\n\nBye"
    )


@pytest.mark.parametrize(
    ("question", "reference", "expected"),
    [
        ("What do I need?", "Boots, a map and water", ["Boots", "a map", "water"]),
        ("What does it cost?", "Gold 35 euros; Silver 20 euros", ["Gold 35 euros", "Silver 20 euros"]),
        ("What do I need?", "- Boots\n- A map or a guide", ["Boots", "A map or a guide"]),
        ("Name two colours.", "Red and blue", ["Red", "blue"]),
        ("Name one colour.", "Red and blue", []),
        ("What do I need?", "Any one of: boots, a map and water", []),
        ("Who was it?", "Simon and Garfunkel/Tom and Jerry", []),
        ("Where is it?", "Paris, France", []),
        ("When were they wed?", "March 3, 2020", []),
    ],
)
def test_the_parts_of_a_reference(question, reference, expected):
    assert parts(reference, question) == expected
