import math

import pytest
from hypothesis import given, strategies as st

from mdpkit.views.text import numbers, table, upper_bound


@given(st.floats(1e-300, 1e300))
def test_a_printed_bound_is_still_a_bound(bound):
    assert bound <= float(upper_bound(bound)) <= 1.11 * bound


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0, -0.0], ["0", "0"]),
        ([100, 2.5], ["100.0", "2.5"]),
        ([26.0273973, 30.5936073, 2e10], ["26.02740", "30.59361", "20000000000.00000"]),
        ([2.6e-11, 0], ["2.600000e-11", "0"]),
        ([2e-9, 3.5, 7.25], ["2.000e-09", "3.50", "7.25"]),
        ([-math.inf, 1], ["-inf", "1"]),
    ],
)
def test_numbers_keep_their_digits(values, texts):
    assert numbers(values) == texts


def test_wide_letters_stay_aligned():
    assert table(["name", "n"], [["日本語", 1], ["a", 10]]) == "name     n\n日本語   1\na       10"
