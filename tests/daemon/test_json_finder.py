import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilotd.json_finder import find_objects
from pilotd.runs.answers import Contract, read_answer
from pilotd_protocol.decoding import BadInput


def parse(value):
    if "wanted" not in value:
        raise BadInput(f"misfit with {len(value)} keys")
    return value


def read(answer):
    return read_answer(answer, Contract("", parse))


@pytest.mark.parametrize(
    "answer",
    [
        '{"wanted": 1}',
        'Sure.\n```json\n{\n  "wanted": 1\n}\n```\nAnything else?',
        '{"wanted": 0} no, rather {"wanted": 1} as in {"other": 2}',
        'if (x) { y("}") } and {"unclosed then {"wanted": 1}',
        '{"broken": [} {"wanted": 1}',
        pytest.param('{"a":' * 1500 + ' x {"wanted": 1}', id="after deep nesting"),
    ],
)
def test_the_last_object_that_fits_is_found(answer):
    assert read(answer).value == {"wanted": 1}


def test_an_object_inside_another_is_not_the_answer():
    assert read('{"example": {"wanted": 1}}').value is None
    assert read('{"example": {"wanted": 1}, broken').value is None


def test_the_error_is_that_of_the_likely_attempt():
    assert read('{"a": 1, "b": 2} and {"c": 3}').error == "misfit with 2 keys"
    assert "not valid JSON" in read('{"wanted": 1,, } {"c": 3}').error
    assert read("no braces").error == "the answer holds no JSON object."


def test_raw_line_breaks_and_cut_characters_are_tolerated():
    assert read('{"wanted": "a\nb \\ud83d"}').value == {"wanted": "a\nb ?"}


@given(st.text(), st.text(), st.text())
def test_an_object_is_found_amid_any_prose(before, value, after):
    answer = f"{before}.\n{json.dumps({'wanted': value})}\n{after}"
    assert read(answer).value == {"wanted": value}


SOUP = [
    '{"wanted":',
    '{"',
    "{",
    "}",
    "[",
    "]",
    '"',
    ":",
    ",",
    "\\",
    "\\ud83d",
    "1e999",
    "NaN",
    "1",
    "\n",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(SOUP), max_size=30).map("".join))
def test_whatever_is_found_in_broken_json_can_be_stored(answer):
    for found in find_objects(answer):
        assert answer.startswith(found.text, found.start)
        assert (found.value is None) != (found.error is None)
        assert msgspec.json.decode(msgspec.json.encode(found.value)) == found.value
