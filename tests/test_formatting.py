"""Numbers as text."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.formatting import amount, format_against, format_value, significant


@pytest.mark.parametrize(
    ("value", "uncertainty", "text"),
    [
        (0.777777, 0.056, "0.778"),
        (0.777777, 0.00056, "0.77778"),
        (0.777777, 0.0996, "0.78"),
        (5347.26, 120, "5,347"),
        (-0.0004, 0.2, "0.00"),
        (1e9 + 0.123, 0.2, "1,000,000,000.12"),
        (1.23456e-9, 2e-11, "1.235e-9"),
        (0.123456, None, "0.1235"),
        (0.123456, math.inf, "0.1235"),
        (math.nan, 1, "–"),
        (-math.inf, 1, "-∞"),
    ],
)
def test_digits_follow_the_uncertainty(value, uncertainty, text):
    assert format_value(value, uncertainty) == text


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e6, 1e6), st.integers(-30, 30), st.floats(1, 10))
def test_rounding_moves_a_value_by_a_small_part_of_its_uncertainty(z, power, digits):
    uncertainty = digits * 10.0**power
    shown = float(format_value(z * uncertainty, uncertainty).replace(",", ""))
    assert abs(shown - z * uncertainty) <= 0.051 * uncertainty


def test_a_check_keeps_the_digits_that_part_it_from_its_threshold():
    assert format_against(0.7493, 0.007143) == ("0.75", "0.0071")
    assert format_against(0.1004, 0.1) == ("0.1004", "0.1")
    assert format_against(1.003, 1.01) == ("1.003", "1.01")
    assert format_against(None, None) == ("–", "–")


def test_a_sentence_rounds_as_a_table_does():
    assert amount(0.777777, 0.0996, digits=2) == "0.78"
    assert amount(-1.23456e-9, 2e-11, digits=2) == "−1.235e−9"
    assert amount(-0.0004, 0.2, digits=2, signed=True) == "+0.00"


def test_only_significant_rounds_whole_digits():
    assert format_value(5347.26, digits=2) == "5,347"
    assert format_value(significant(5347.26, 2)) == "5,300"
