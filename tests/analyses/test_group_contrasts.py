"""The comparisons' numbers, against closed forms and SciPy's integrator."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import workbench
from workbench.analyses.groups import best, pairs

RATES = {"family": "binomial", "formula": "y ~ 1", "trials": "n", "by": "g", "methods": ["exact"]}
MEANS = {"family": "gaussian", "formula": "y ~ 1", "by": "g", "methods": ["exact"]}


def run(spec, **data):
    levels = [f"g{i:04}" for i in range(len(data["y"]))]
    return workbench.run(spec, data={"g": levels} | data).to_dict()


def over(distribution, function):
    """The expectation of a function, by SciPy."""
    return integrate.quad(lambda u: function(distribution.ppf(u)), 0, 1, epsabs=1e-11)[0]


def exact_chance(y, n):
    """P(B > A) under Beta(1, 1), as a finite sum in whole numbers."""
    (a, b), (m, k) = (y[0] + 1, y[1] + 1), (n[0] + 1, n[1] + 1)
    ways = sum(math.comb(k, i) * math.comb(m, a + b - 1 - i) for i in range(b))
    return float(Fraction(ways, math.comb(m + k, a + b - 1)))


def test_an_ab_test():
    (found,) = run(RATES, y=[120, 145], n=[2400, 2380])["contrasts"]
    a, b = stats.beta(121, 2281), stats.beta(146, 2236)
    assert (found["a"], found["b"], found["parameter"]) == ("g0000", "g0001", "p")
    assert (found["exact"], found["verdict"]) == (True, "pass")
    assert found["probability_b_greater"] == pytest.approx(over(b, a.cdf), abs=1e-9)
    for key, (high, low) in {"expected_loss_a": (b, a), "expected_loss_b": (a, b)}.items():
        loss = integrate.quad(lambda x, h=high, w=low: h.sf(x) * w.cdf(x), 0.02, 0.11)[0]
        assert found[key] == pytest.approx(loss, rel=1e-7)
    difference, lift = found["difference"], found["lift"]
    assert over(a, lambda x: b.cdf(x + difference["lower"])) == pytest.approx(0.025, abs=1e-8)
    assert over(a, lambda x: b.cdf(x * (1 + lift["upper"]))) == pytest.approx(0.975, abs=1e-8)
    assert lift["mean"] == pytest.approx(b.mean() * over(a, lambda x: 1 / x) - 1, abs=1e-8)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 3000)), min_size=2, max_size=2))
def test_the_probability_keeps_its_digits_however_small(counts):
    y, n = [wins for wins, _ in counts], [wins + losses for wins, losses in counts]
    (found,) = run(RATES, y=y, n=n)["contrasts"]
    assert found["verdict"] == "pass"
    assert found["probability_b_greater"] == pytest.approx(exact_chance(y, n), rel=1e-6, abs=1e-80)


@pytest.mark.parametrize("y", [(999, 1100), (0, 3), (40, 10)])
def test_tiny_rates_from_huge_counts(y):
    (found,) = run(RATES, y=y, n=[10**9] * 2)["contrasts"]
    assert found["probability_b_greater"] == pytest.approx(exact_chance(y, [10**9] * 2), rel=1e-6)


@pytest.mark.parametrize(("y", "shape"), [((30, 50), 2), ((0, 1), 0.5), ((0, 0), 0.001)])
def test_poisson_rates_have_a_beta_prime_ratio(y, shape):
    spec = MEANS | {"family": "poisson", "exposure": "t", "priors": {"mu": f"Gamma({shape}, 1)"}}
    (found,) = run(spec, y=y, t=[9, 14])["contrasts"]
    ratio = stats.betaprime(shape + y[1], shape + y[0], scale=10 / 15)
    assert found["probability_b_greater"] == pytest.approx(ratio.sf(1), abs=1e-8)
    if y[1]:
        ends = [found["lift"]["lower"] + 1, found["lift"]["upper"] + 1]
        assert ends == pytest.approx(ratio.interval(0.95), rel=1e-6)


def test_a_lift_from_a_base_near_zero_is_flagged_and_has_no_mean():
    result = workbench.run(RATES, data={"g": ["A", "B"], "y": [0, 5], "n": [100, 100]})
    (found,) = result.to_dict()["contrasts"]
    assert found["lift"]["mean"] is None
    assert "near zero" in found["note"]
    assert "lift of" not in result._repr_html_()


@pytest.mark.parametrize(("base", "other"), [(0.5, 2), (-20, -19), (20, 22), (20, 0.5)])
def test_normal_means_have_a_lift_only_from_a_positive_base(base, other):
    spec = MEANS | {"priors": {"mu": "Flat()", "sigma": 1}}
    (found,) = run(spec, y=[base, other])["contrasts"]
    true = stats.norm(other - base, math.sqrt(2))
    assert found["probability_b_greater"] == pytest.approx(true.sf(0), rel=1e-8)
    assert list(found["difference"].values()) == pytest.approx([true.mean(), *true.interval(0.95)])
    if base < 20:
        assert found["lift"] is None
        assert "zero or negative" in found["note"]
    else:
        ratio = found["lift"]["lower"] + 1
        assert special.ndtr((ratio * base - other) / math.hypot(1, ratio)) == pytest.approx(0.025)
        assert found["lift"]["mean"] is None


def test_gaussian_groups_with_unknown_noise():
    y = np.random.default_rng(2).normal([[10], [11]], [[1], [3]], (2, 6))
    spec = MEANS | {"priors": {"mu": "Flat()", "sigma": "HalfFlat()"}}
    mean, noise = run(spec, y=y.ravel(), g=list("aaaaaabbbbbb"))["contrasts"]
    squares = 6 * y.var(axis=1)
    a, b = (stats.t(4, y[i].mean(), math.sqrt(squares[i] / 24)) for i in (0, 1))
    assert mean["probability_b_greater"] == pytest.approx(over(b, a.cdf), abs=1e-7)
    assert noise["probability_b_greater"] == pytest.approx(
        stats.f(4, 4).cdf(squares[1] / squares[0]), abs=1e-7
    )


@pytest.mark.parametrize("count", [4, 100, 2100])
def test_every_precision_against_scipy(count):
    rng = np.random.default_rng(count)
    n = np.rint(10 ** rng.uniform(1, 5, count))
    y = rng.binomial(n.astype(int), 0.1)
    found = run(RATES | {"control": "g0001"}, y=y, n=n)
    assert {check["verdict"] for check in found["checks"]} == {"pass"}
    assert [c["b"] for c in found["contrasts"][:2]] == ["g0000", "g0002"]
    alpha, beta, tolerance = y + 1, n - y + 1, 1e-6 if count <= 100 else 1e-4
    for contrast in found["contrasts"][:3]:
        a, b = (stats.beta(alpha[i], beta[i]) for i in (1, int(contrast["b"][1:])))
        upper = contrast["difference"]["upper"]
        assert contrast["probability_b_greater"] == pytest.approx(over(b, a.cdf), abs=tolerance)
        assert over(a, lambda x, b=b, d=upper: b.cdf(x + d)) == pytest.approx(0.975, abs=tolerance)
    chances = [group["best"]["p"]["probability"] for group in found["groups"].values()]
    top = int(np.argmax(chances))
    others = stats.beta(np.delete(alpha, top), np.delete(beta, top))
    true = over(stats.beta(alpha[top], beta[top]), lambda x: others.cdf(x).prod())
    assert chances[top] == pytest.approx(true, abs=tolerance)
    assert sum(chances) == pytest.approx(1)


def test_more_groups_without_a_control_are_only_ranked():
    found = run(RATES, y=[5, 5, 5], n=[50, 50, 50])
    assert found["contrasts"] == []
    for group in found["groups"].values():
        assert group["best"]["p"]["probability"] == pytest.approx(1 / 3)


def _failed(found):
    return {check["name"] for check in found["checks"] if check["verdict"] == "fail"}


def test_a_wrong_interval_fails_the_simulation(monkeypatch):
    real = pairs.quantile
    monkeypatch.setattr(pairs, "quantile", lambda a, b, measure, p: real(a, b, measure, p * 0.99))
    found = run(RATES, y=[120, 145], n=[2400, 2380])
    assert (_failed(found), found["contrasts"][0]["verdict"]) == ({"simulation"}, "fail")


def test_a_wrong_loss_fails_the_integration_check(monkeypatch):
    real = pairs.ordering

    def inflated(a, b):
        found = real(a, b)
        return found | {"expected_loss_a": 1.05 * found["expected_loss_a"]}

    monkeypatch.setattr(pairs, "ordering", inflated)
    assert _failed(run(RATES, y=[120, 145], n=[2400, 2380])) == {"integration"}


def test_a_wrong_ranking_fails(monkeypatch):
    real = best.exact_best
    monkeypatch.setattr(best, "exact_best", lambda c: tuple(part[::-1] for part in real(c)))
    found = run(RATES, y=[50, 51, 52], n=[500] * 3)
    assert found["groups"]["g0000"]["best"]["p"]["verdict"] == "fail"
