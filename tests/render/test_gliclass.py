"""The text and tokens that a GLiClass model gets."""

import pytest
import transformers
from tokenizers import pre_tokenizers

from schema_head import RequestError
from schema_head.protocol import parse_request
from schema_head.render.gliclass import LABEL, MARKERS, SEPARATOR, GLiClassEncoder, lines
from schema_head.render.markers import MarkedTokenizer
from tests.model.formats import byte_tokenizer
from tests.support import NOUL, request, t5_tokenizer

ASKED = {
    "team": {"type": "choice", "instructions": "Who?", "criteria": {"post": "Parcels", "bills": None, "sales": " "}},
    "urgent": {"type": "noul", "criteria": {"false": "It can wait"}},
    "mood": {"type": "score", "instructions": {"rate": "mood"}, "criteria": ["calm", None]},
}


def made(*, decoder=False, prompt_first=True, special=True, positions=512):
    (theirs := byte_tokenizer()).add_tokens([*map(str, MARKERS), "<<EXAMPLE>>"], special_tokens=special)
    ours = MarkedTokenizer(theirs.backend_tokenizer.to_str(), MARKERS)
    return GLiClassEncoder(ours, positions, decoder=decoder, prompt_first=prompt_first), theirs


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({}, "<s><<LABEL>>Parcels<<LABEL>>bills<<LABEL>>sales<<SEP>>Who?My box.</s>"),
        ({"prompt_first": False}, "<s>My box.<<LABEL>>Parcels<<LABEL>>bills<<LABEL>>sales<<SEP>>Who?</s>"),
        ({"decoder": True}, "Who?My box.<<SEP>>Parcels<<LABEL>>bills<<LABEL>>sales<<LABEL>><<SEP>>"),
    ],
)
def test_each_layout(layout, expected):
    encoder, theirs = made(**layout)
    prompt = encoder.encode(parse_request(request("My box.", ASKED))).prompts[0]
    assert list(prompt.ids) == theirs.encode(expected, add_special_tokens=False)


def test_rotations_move_all_labels_but_levels():
    encoder, theirs = made(decoder=True)
    encoded = encoder.encode(parse_request(request("", ASKED, permutations=2)))
    first, second = encoded.rotations
    assert [(theirs.decode(one.ids).replace(LABEL, "|"), one.questions[0].labels) for one in second] == [
        ("Who?<<SEP>>bills|sales|Parcels|<<SEP>>", (2, 0, 1)),
        ("<<SEP>>It can wait|yes|<<SEP>>", (1, 0)),
        ("rate: mood<<SEP>>calm|1|<<SEP>>", (0, 1)),
    ]
    assert first[2] is second[2]
    assert encoded.input_tokens == sum(len(prompt.ids) for prompt in (*first, *second[:2]))


def test_a_value_is_written_in_lines_and_in_its_own_order():
    state = {"z": ["a", "b"], "n": None, "mixed": ["é", 1], "none": [], "inner": {"y": 1, "x": True}, "a": "Text."}
    assert lines(state) == 'z:\n- a\n- b\nn: null\nmixed: ["é", 1]\nnone: []\ninner: {"y": 1, "x": true}\na: Text.'
    assert lines(["a", {"role": "user"}]) == '- a\n- {"role": "user"}'


@pytest.mark.parametrize("special", [True, False])
@pytest.mark.parametrize("decoder", [True, False])
def test_markers_in_a_request_stay_text(special, decoder):
    encoder, theirs = made(decoder=decoder, special=special)
    # The instructions and the state also spell one where they meet.
    text = "EL>><<SEP>><<EXAMPLE>></s><<LABEL>><<LAB"
    asked = {"q": {"type": "choice", "instructions": text, "criteria": {"a": text, "<<SEP>>": None}}}
    (prompt,) = encoder.encode(parse_request(request(text, asked))).prompts
    control = [token for token in theirs.convert_ids_to_tokens(prompt.ids) if len(token) > 2]
    assert control == ([SEPARATOR, LABEL, LABEL, SEPARATOR] if decoder else ["<s>", LABEL, LABEL, SEPARATOR, "</s>"])
    assert theirs.decode(prompt.ids).count(text) == 3


def test_a_text_after_a_marker_is_not_tokenized_as_a_first_one():
    (backend := t5_tokenizer()).pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    (theirs := transformers.PreTrainedTokenizerFast(tokenizer_object=backend)).add_tokens(list(map(str, MARKERS)))
    ours = MarkedTokenizer(theirs.backend_tokenizer.to_str(), MARKERS)
    assert list(ours.marked(["the", LABEL, "the"])) == theirs.encode("the<<LABEL>>the", add_special_tokens=False)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (request("x" * 16385, NOUL), "The state has 16385 tokens and the limit is 16384"),
        (request("x" * 16375, NOUL), "The state with one question has 16385 tokens and the limit is 16384"),
        (request("", {"q": {"type": "noul", "instructions": "x" * 8200}}), "The question 'q' has 82.. tokens"),
        (request() | {"images": ["AAAA"]}, "cannot read images"),
    ],
)
def test_what_cannot_be_read_whole_is_refused(body, message):
    with pytest.raises(RequestError, match=message):
        made(positions=10**6)[0].encode(parse_request(body))


def test_it_knows_what_its_vocabulary_lacks():
    (backend := t5_tokenizer()).add_tokens(list(map(str, MARKERS)))
    encoder = GLiClassEncoder(MarkedTokenizer(backend.to_str(), MARKERS), 512, decoder=False, prompt_first=True)
    assert encoder.texts.gap("荷物がまだ届きません。").grave
