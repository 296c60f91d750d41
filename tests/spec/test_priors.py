import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from workbench.errors import WorkbenchError
from workbench.priors.prior import NormalInverseWishart, Penalty, Prior
from workbench.priors.table import DISTRIBUTIONS
from workbench.spec.priors import parse_prior

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def normal(mu, sigma, noise_power=0):
    return Prior("Normal", {"mu": mu, "sigma": sigma}).times_noise(noise_power)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Normal(1, 2)", normal(1, 2)),
        ("Normal(sigma=2, mu=1,)", normal(1, 2)),
        ("Normal()", normal(0, 1)),
        ("Normal(1, tau=4)", normal(1, 0.5)),
        ("Normal(-2**2, 2**-1)", normal(-4, 0.5)),
        ("Normal(1 - 2 - 3, 8 / 2 / 2)", normal(-4, 2)),
        ("Normal(2**3**2, 10^3)", normal(512, 1000)),
        ("Normal(log(2), sqrt(2))", normal(math.log(2), math.sqrt(2))),
        ("“Normal(−1,\xa01e−3)”", normal(-1, 0.001)),
        ("Normal(0, sigma)", normal(0, 1, 1)),
        ("Normal(0, sigma=3 * sigma)", normal(0, 3, 1)),
        ("Normal(0, sigma * 3)", normal(0, 3, 1)),
        ("Normal(0, sigma / 4)", normal(0, 0.25, 1)),
        ("Normal(0, sqrt(sigma2 / 4))", normal(0, 0.5, 1)),
        ("Laplace(0, 2 * sigma2)", Prior("Laplace", {"mu": 0, "b": 2}, {"b": "sigma2"})),
        ("Laplace(0, 2 × σ²)", Prior("Laplace", {"mu": 0, "b": 2}, {"b": "sigma2"})),
        ("StudentT(3, 1, 2)", Prior("StudentT", {"nu": 3, "mu": 1, "sigma": 2})),
        ("HalfStudentT(3, lam=4)", Prior("HalfStudentT", {"nu": 3, "sigma": 0.5})),
        ("Exponential(scale=4)", Prior("Exponential", {"lam": 0.25})),
        ("Beta(mu=0.25, nu=8)", Prior("Beta", {"alpha": 2, "beta": 6})),
        ("Flat", Prior("Flat", {})),
        ("Ridge(10)", Penalty("Ridge", 10)),
        ("Lasso(auto)", Penalty("Lasso", None)),
        ("1/4", 0.25),
        (
            "NormalInverseWishart([0, 1], 2, nu=3, psi=[[2, -1], [-1, 2]])",
            NormalInverseWishart((0, 1), 2, 3, ((2, -1), (-1, 2))),
        ),
    ],
)
def test_spellings(text, expected):
    assert parse_prior(text) == expected
    assert parse_prior(str(expected)) == expected


@pytest.mark.parametrize(
    ("name", "in_scipy"),
    [
        ("Beta", lambda alpha, beta: stats.beta(alpha, beta)),
        ("Gamma", lambda alpha, beta: stats.gamma(alpha, scale=1 / beta)),
        ("InverseGamma", lambda alpha, beta: stats.invgamma(alpha, scale=beta)),
    ],
)
def test_a_prior_written_by_its_moments_has_those_moments(name, in_scipy):
    distribution = in_scipy(**parse_prior(f"{name}(mu=0.3, sigma=0.1)").arguments)
    assert (distribution.mean(), distribution.std()) == pytest.approx((0.3, 0.1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Nromal(0, 1)", "Did you mean 'Normal'"),
        ("Normal(0, sigm=1)", "Did you mean 'sigma'"),
        ("Normal(0, -1)", "sigma is -1, but must be above 0"),
        ("Normal(0, 0 * sigma)", "must be above 0"),
        ("Normal(0, 2,5)", "too many arguments"),
        ("Normal(0, 1, mu=2)", "mu is given twice"),
        ("Normal(mu=0, 1)", "follows a named one"),
        ("Normal(0, 1, tau=2)", "do not go together"),
        ("Gamma(2, mu=1)", "do not go together"),
        ("Beta(2)", "beta is missing"),
        ("Beta(mu=0.5, sigma=0.5)", "sigma must be below 0.5"),
        ("Uniform(1, 1)", "lower must be below upper"),
        ("Normal(sigma, 1)", "mu cannot depend on sigma"),
        ("Gamma(1, sigma)", "beta cannot depend on sigma"),
        ("Normal(0, 1 + sigma)", "only be multiplied"),
        ("Normal(0, 1 / sigma)", "only be multiplied"),
        ("Normal(0, sigma**3)", "a scale must be"),
        ("Normal(0, 1/0)", "no finite result"),
        ("Normal(0, 9**9**9)", "no finite result"),
        ("Normal(0, (-1)**0.5)", "no finite result"),
        ("Normal(0, inf)", "'inf' cannot be used"),
        ("Normal(0, 1", "nothing more"),
        ("Normal(0, 1).mean", "expected the end"),
        ("Normal(0, len('ab'))", "'len' cannot be used"),
        ("pm.Normal(0, 1)", "without `pm.`"),
        ("Ridge(0)", "must be above 0"),
        ("Lasso", "one unnamed strength"),
        ("NormalInverseWishart([0, 0], 1, 1, [[1, 0], [0, 1]])", "nu is 1, but must be above 1"),
        ("NormalInverseWishart([0, 0], 1, 3, [[1, 0], [0.5, 1]])", "symmetric"),
        ("NormalInverseWishart([0, 0], 1, 3, [[1]])", "2 lists of 2"),
        pytest.param("(" * 9000, "nested", id="brackets"),
        pytest.param("Normal(" + "[" * 9000, "nested", id="lists"),
        pytest.param("-" * 9000 + "1", "nested", id="signs"),
        pytest.param("1+" * 150_000, "longer than", id="long"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(WorkbenchError, match=message):
        parse_prior(text)


def test_psi_is_accepted_exactly_when_its_eigenvalues_are_positive():
    generator = np.random.default_rng(0)
    for _ in range(50):
        half = generator.normal(size=(3, 3))
        psi = half + half.T + 3 * np.eye(3)
        text = f"NormalInverseWishart([0, 0, 0], 1, 4, {psi.tolist()})"
        if np.linalg.eigvalsh(psi).min() > 0:
            assert np.array_equal(parse_prior(text).psi, psi)
        else:
            with pytest.raises(WorkbenchError, match="positive definite"):
                parse_prior(text)


@seeded
@given(st.sampled_from(sorted(DISTRIBUTIONS)), st.data())
def test_a_printed_prior_reads_back(name, data):
    kind = DISTRIBUTIONS[name]
    real = st.floats(allow_nan=False, allow_infinity=False)
    positive = st.floats(min_value=0, exclude_min=True, allow_infinity=False)
    special = {"lower": st.floats(-1e9, 0), "upper": positive}
    special |= dict.fromkeys(kind.positive, positive)
    arguments = {key: data.draw(special.get(key, real)) for key in kind.arguments}
    prior = Prior(name, arguments).times_noise(data.draw(st.integers(0, 2 if kind.scale else 0)))
    assert parse_prior(str(prior)) == prior


atoms = st.sampled_from(["0", "1", "0.5", "1e308", "1e-320", "sigma", "sigma2", "auto", "[]", "é"])
arithmetic = st.recursive(
    atoms,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["{}+{}", "{}*{}", "{}/{}", "{}**{}", "-{}", "sqrt({})", "[{},{}]"]),
        inner,
        inner,
    ),
    max_leaves=4,
)
keywords = st.sampled_from(["", "", "mu=", "sigma=", "tau=", "nu=", "lam=", "scale="])
calls = st.builds(
    "{}({})".format,
    st.sampled_from([*DISTRIBUTIONS, "Ridge", "NormalInverseWishart"]),
    st.lists(st.tuples(keywords, arithmetic).map("".join), max_size=4).map(",".join),
)


@seeded
@given(calls | arithmetic | st.text() | st.text("Normal()[],=*1.e-", max_size=15))
def test_any_text_gives_a_prior_or_a_refusal(text):
    try:
        prior = parse_prior(text)
    except WorkbenchError:
        return
    assert parse_prior(str(prior)) == prior
