"""What a vocabulary cannot read, and what is in an unknown language. All texts are model-written."""

import pytest
from tokenizers import AddedToken

from schema_head.render.languages import language_gap
from schema_head.render.legibility import vocabulary_gap
from schema_head.render.tokens import Tokenizer
from tests.support import TEMPLATE, t5_tokenizer

FIELDS = {"channel": "email", "subject": "A question about an order from last week", "priority": "normal"}
SYSTEM = {"role": "system", "content": "Be kind. " * 9}


def gap(value, pieces="аеилмнорст"):
    """Like FLAN-T5's, the vocabulary has some Russian letters and no Russian word."""
    backend = t5_tokenizer()
    backend.add_tokens([AddedToken(piece, normalized=False) for piece in pieces])
    return vocabulary_gap(value, TEMPLATE, Tokenizer(backend.to_str()))


@pytest.mark.parametrize(
    ("value", "where"),
    [
        ("он не мастер", "most of this text"),  # Every letter is in the vocabulary.
        ("张伟", "most of this text"),
        ({"customer_message": "退款", "lang": "zh"}, "most of this text"),
        (FIELDS | {"body": "荷物が届きません"}, "the field 'body'"),
        (FIELDS | {"body": "Где моя посылка сейчас?"}, "the field 'body'"),
        (FIELDS | {"user": "Где моя посылка сейчас?"}, "the field 'user'"),
        ([SYSTEM, {"role": "user", "content": "Πού είναι το δέμα;"}], "the field 'content'"),
    ],
)
def test_what_a_text_says_cannot_be_done_without(value, where):
    assert (gap(value).where, gap(value).grave) == (where, True)


@pytest.mark.parametrize(
    "value",
    [
        "Subject: an order from last week, sent by email\n荷物が届きません",
        FIELDS | {"signed": "Владимир Петрович Иванов"},
        FIELDS | {"company_name": "株式会社山田製作所"},
        {"name": "Владимир Петрович Иванов", "text": "It is late."},
        {"context": ["The shop opens at nine on weekdays.", "Магазин закрыт.", "It is closed on Sundays."]},
    ],
)
def test_a_quotation_or_a_long_name_is_only_remarked_on(value):
    assert gap(value).grave is False


@pytest.mark.parametrize(
    "value", [FIELDS | {"name": "张伟"}, "The area is π r² for año 2 👍", "She said нет and left.", "👍👍"]
)
def test_a_short_name_or_a_symbol_is_no_gap(value):
    assert gap(value) is None


def test_a_vocabulary_with_the_words_reads_them():
    assert gap("он не мастер", [*"аеилмнорст", "он ", "не ", "мастер"]) is None


def test_the_vowel_marks_of_a_word_are_part_of_it():
    text = "मेरा पैसा वापस"
    assert gap(text, sorted(set(text) - {" "})).grave
    assert gap(text, [*sorted(set(text) - {" "}), "मेरा ", "पैसा ", "वापस"]) is None


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("Moja paczka jeszcze nie dotarła i nikt nie odpowiada.", "pl"),
        ("PAKETTINI EI OLE VIELÄKÄÄN SAAPUNUT PERILLE", "fi"),
        ("Tôi muốn hủy đơn hàng này", "vi"),
        (FIELDS | {"body": "Siparişim hâlâ gelmedi, paramı geri istiyorum."}, "tr"),
        ([SYSTEM, {"role": "user", "content": "Kifurushi changu hakijafika bado, tafadhali nisaidie."}], "sw"),
    ],
)
def test_an_unknown_language_in_latin_letters(value, code):
    assert f"ISO 639: {code}" in language_gap(value, ["en", "de"]).cause
    assert language_gap(value, ["en", code]) is None


@pytest.mark.parametrize(
    "value",
    [
        "Mein Paket ist immer noch nicht angekommen.",
        "Please send it to Grzegorz Brzęczyszczykiewicz in Szczebrzeszyn.",
        'The courier wrote "nie zastano odbiorcy" on the card and left without ringing the bell.',
        FIELDS | {"cast": "Kazimierz Bartel, Józef Piłsudski", "born": "23 October 1980"},
        "kubectl get pods -n kube-system",
        "pls hlp cant login acct lckd",
        "ibuprofen paracetamol amoxicillin",
        "xqzv wkpt jjrm bnvc",
        "",
    ],
)
def test_names_quotations_code_and_slang_are_no_other_language(value):
    assert language_gap(value, ["en", "de"]) is None
