"""Where sentences end, and that no text breaks the search for them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schema_head.render.sentences import sentences

PIECES = [
    *"aBC1 .!?\"'()[]*\n\r\téÉß。…“”’😀\ud83d\u00a0\u2009\u3000\u2028\x1c\x00",
    ". ",
    "Dr.",
    "J.",
    "No.",
    " It",
    "...",
]


@pytest.mark.parametrize(
    "expected",
    [
        ["Take vitamin C\u00a0.", "It helps."],
        ["It is approx. 5 euros.", "Pay at no. 4 by Oct. 12.", "Dr. Lee paid $3.50."],
        ["Es kommt am 3. Mai.", "Wir sind im 2. Stock, z. B. Raum 4.", "Termin: 14. Juli."],
        ["We have 5.", "Parking is free.", "12 people came."],
        ['"It opens at nine.', 'Parking is free."', "(Dogs wait.", "Cats don't.)", "**Come early.**", "“Élan won.”"],
        ['He said "Stop!" and left.', "It's late."],
        ["博物馆周一闭馆。", "学生可以免费参观。"],
        ["Магазин закрыт.", "Приходите завтра."],
    ],
)
def test_sentences(expected):
    text = " ".join(expected)
    assert [text[span.start : span.stop] for span in sentences(text)] == expected


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=40).map("".join))
def test_any_text_is_split_with_nothing_lost(text):
    found = [text[span.start : span.stop] for span in sentences(text)]
    assert all(one and one == one.strip() for one in found)
    assert "".join("".join(found).split()) == "".join(text.split())
