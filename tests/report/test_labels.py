"""Labels as text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.report.plots.fonts import fit_label
from workbench.report.templating import breakable


def test_a_label_wraps_at_its_joints_before_it_is_cut():
    assert (
        fit_label("petal_length:species[T.virginica]", 20, 2)
        == "petal_length:species\n[T.virginica]"
    )
    assert fit_label("abcdefghijklmnopqrstuvwxyz", 9) == "abcd…wxyz"
    assert fit_label("$x$\n", 9) == r"\$x\$"


@settings(derandomize=True, deadline=None)
@given(st.text("ab _:([", max_size=80), st.integers(3, 30), st.integers(1, 3))
def test_a_label_never_outgrows_its_room(text, width, most):
    lines = fit_label(text, width, most).split("\n")
    assert len(lines) <= most
    assert max(map(len, lines)) <= width


def test_a_name_in_a_table_breaks_at_its_joints_and_stays_text():
    assert breakable("center(log(income))") == "center(<wbr>log(<wbr>income))"
    assert breakable("<b>household_income</b>").replace("_", "").count("<b>") == 0
