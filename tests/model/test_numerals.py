import pytest
from hypothesis import given, strategies as st

from mdpkit import ModelError
from mdpkit.model.numerals import parse_number


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_reads_back_with_either_mark(number):
    assert parse_number(repr(number), ".") == parse_number(repr(number).replace(".", ","), ",") == number


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'.", "\u202f,"]))
def test_thousands_separators(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(text) == cents / 100


@pytest.mark.parametrize(
    ("text", "number"),
    [("70.1%", 0.701), ("12,5 %", 0.125), ("1 / 4", 0.25), ("½", 0.5), ("\u2212.5", -0.5), ("-$3", -3)],
)
def test_other_spellings(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize(
    "text", ["", "-", "nan", "1e999", "1/0", "1 1/2", "1½", "1,2,3", "1/4/2027", "2 3", "1,250"]
)
def test_what_is_not_one_number(text):
    with pytest.raises(ModelError):
        parse_number(text)
