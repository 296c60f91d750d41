"""The thresholds of docs/verdicts.md, on each side of each."""

import math

import pytest

from workbench.checks.approximation import accuracy
from workbench.checks.standard import Standard
from workbench.fits.marginals import TransformedNormal
from workbench.verdicts import worst

TRUTH = Standard("the exact answer", {"a": TransformedNormal(10.0, 2.0)})


def verdicts(shift=0.0, ratio=1.0):
    found = {"a": TransformedNormal(10 + 2 * shift, 2 * ratio)}
    return {check.name: check.verdict for check in accuracy(found, TRUTH, 0.95)}


@pytest.mark.parametrize(
    ("shift", "expected"),
    [(0.09, "pass"), (-0.11, "warn"), (0.49, "warn"), (0.51, "fail"), (math.nan, "fail")],
)
def test_means(shift, expected):
    assert verdicts(shift=shift)["means"] == expected


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [(0.91, "pass"), (1.11, "warn"), (0.67, "warn"), (0.66, "fail"), (1.51, "fail")],
)
def test_sds(ratio, expected):
    assert verdicts(ratio=ratio)["sds"] == expected


def test_interval_ends_catch_what_the_mean_and_sd_each_let_through():
    assert verdicts(0.09, 1.09) == {"means": "pass", "sds": "pass", "interval_ends": "warn"}


def test_nothing_to_go_on_is_never_a_pass():
    assert worst([]) == worst(["pass", "unchecked"]) == "unchecked"
