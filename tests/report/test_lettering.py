"""Numbers and labels as text."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.report.lettering import lettered
from workbench.report.numbers import format_against, format_value
from workbench.report.templating import breakable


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


def test_a_label_wraps_at_its_joints_before_it_is_cut():
    assert (
        lettered("petal_length:species[T.virginica]", 20, 2)
        == "petal_length:species\n[T.virginica]"
    )
    assert lettered("abcdefghijklmnopqrstuvwxyz", 9) == "abcd…wxyz"
    assert lettered("$x$\n", 9) == r"\$x\$"


@settings(derandomize=True, deadline=None)
@given(st.text("ab _:([", max_size=80), st.integers(3, 30), st.integers(1, 3))
def test_a_label_never_outgrows_its_room(text, width, most):
    lines = lettered(text, width, most).split("\n")
    assert len(lines) <= most
    assert max(map(len, lines)) <= width


def test_a_name_in_a_table_breaks_at_its_joints_and_stays_text():
    assert breakable("center(log(income))") == "center(<wbr>log(<wbr>income))"
    assert breakable("<b>household_income</b>").replace("_", "").count("<b>") == 0
