"""Which fit speaks for a run."""

import numpy as np
import pytest

from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit
from workbench.verdicts import Check
from workbench.verify.analysis import best_fit


@pytest.mark.parametrize(
    ("nuts", "advi", "expected"),
    [("warn", "unchecked", "nuts"), ("warn", "pass", "advi"), ("fail", "unchecked", "advi")],
)
def test_an_approximation_beats_a_warned_sampler_only_if_it_was_checked(nuts, advi, expected):
    fits = {
        method: Fit(method, Draws(np.zeros((1, 1, 1))), checks=(Check("c", verdict, 0, 0, ""),))
        for method, verdict in (("nuts", nuts), ("advi", advi))
    }
    assert best_fit(fits).method == expected
