import numpy as np
import pandas as pd
import pytest
from scipy import stats

import workbench
from workbench import WorkbenchError

COLUMNS = ["mean", "sd", "lower", "upper", "epistemic_sd", "aleatoric_sd"]


def exact(data, family="gaussian", **spec):
    return workbench.run({"family": family, "methods": ["exact"], **spec}, data=data)


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"area": rng.uniform(40, 120, 60), "side": ["east", "west", "north"] * 20})
    return frame.assign(price=3 * frame.area + 20 * (frame.side == "west") + rng.normal(0, 9, 60))


@pytest.fixture(scope="module")
def fitted(houses):
    flat = {"Intercept": "Flat()", "coefficients": "Flat()", "sigma": 9}
    return exact(houses, formula="price ~ scale(area) + side", priors=flat)


def test_new_rows_use_the_training_levels_and_scales(houses, fitted):
    from statsmodels.formula.api import ols

    new = pd.DataFrame({"area": [50, 110], "side": ["west", "west"]}, index=["a", "b"])
    found = fitted.predict(new)
    least_squares = ols("price ~ area + side", houses).fit()
    expected = least_squares.get_prediction(new)
    np.testing.assert_allclose(found["mean"], expected.predicted_mean)
    np.testing.assert_allclose(found.epistemic_sd, expected.se_mean * 9 / least_squares.scale**0.5)
    np.testing.assert_allclose(found.upper, stats.norm.ppf(0.975, found["mean"], found.sd))
    assert list(found.index) == ["a", "b"]
    assert list(found.columns) == [*COLUMNS, "median", "extrapolated", "verdict"]


def test_gaps_keep_their_place_and_extrapolation_is_flagged(fitted):
    with pytest.warns(UserWarning, match="missing|Extrapolation") as caught:
        found = fitted.predict({"area": [60, None, 500, 60], "side": ["east"] * 4}, draws=2)
    assert len(caught) == 2
    assert found.loc[1, [*COLUMNS, "draw_2"]].isna().all()
    assert found.extrapolated.tolist() == [False, False, True, False]
    assert found["mean"][0] == found["mean"][3]
    assert found.draw_1[0] != found.draw_1[3]


def test_rows_that_all_have_gaps_give_empty_results(fitted):
    with pytest.warns(UserWarning, match="missing"):
        found = fitted.predict({"area": [None, 50], "side": ["east", None]}, draws=1)
    assert found[COLUMNS].isna().all(axis=None)


@pytest.mark.parametrize(
    ("new", "draws", "message"),
    [
        ({"area": [60], "side": ["south"]}, 0, "'south'"),
        ({"area": [60]}, 0, "no column 'side'"),
        (None, 0, "no new rows"),
        ({"area": [60], "side": ["east"]}, -1, "whole number"),
        ({"area": [60], "side": ["east"]}, 2.5, "whole number"),
        ({"area": [60], "side": ["east"]}, 10**9, "limit"),
    ],
)
def test_bad_requests_are_refused(fitted, new, draws, message):
    with pytest.raises(WorkbenchError, match=message):
        fitted.predict(new, draws=draws)


def test_draws_follow_the_predictive_and_repeat(fitted):
    new = {"area": [60], "side": ["east"]}
    found = fitted.predict(new, draws=2000)
    draws = found.filter(like="draw_").to_numpy()[0]
    assert stats.kstest(draws, stats.norm(found["mean"][0], found.sd[0]).cdf).pvalue > 0.001
    pd.testing.assert_frame_equal(found, fitted.predict(new, draws=2000))


def test_a_log_response_has_its_mean_above_its_median(houses):
    result = exact(houses, formula="log(price) ~ area", priors={"sigma": 0.5})
    row = result.predict({"area": [70]}).iloc[0]
    law = stats.lognorm(row["sd"], scale=np.exp(row["mean"]))
    found = row[["original_mean", "original_sd", "original_median", "original_upper"]]
    assert found.tolist() == pytest.approx([law.mean(), law.std(), law.median(), law.ppf(0.975)])


@pytest.fixture
def logged(houses):
    """Fits of log(price) to the first few rows, with noise of about 0.3."""
    noisy = houses.assign(price=houses.price * np.random.default_rng(1).lognormal(0, 0.3, 60))
    spec = {"family": "gaussian", "formula": "log(price) ~ area", "methods": ["gibbs"]}
    spec["priors"] = {"sigma2": "InverseGamma(1, 0.1)"}
    return lambda rows: workbench.run(spec, data=noisy[:rows]).fits


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_everyday_log_response_is_predicted_quietly(logged):
    for fit in logged(60).values():
        assert np.isfinite(fit.predict({"area": [70]})[["original_mean", "original_sd"]]).all(
            axis=None
        )


def test_a_log_response_warns_where_the_tail_of_sigma_matters(logged):
    fits = logged(9)
    with pytest.warns(UserWarning, match="too heavy for original_mean"):
        assert np.isnan(fits["exact"].predict({"area": [70]}).original_mean[0])
    with pytest.warns(UserWarning, match="price itself may be too low"):
        assert np.isfinite(fits["gibbs"].predict({"area": [70]}).original_mean[0])


def test_trials_are_needed_and_checked():
    result = exact({"y": [3], "n": [10]}, "binomial", formula="y ~ 1", trials="n")
    assert result.predict({"n": [24]})["mean"][0] == pytest.approx(8)
    with pytest.raises(WorkbenchError, match="no column 'n'"):
        result.predict({"m": [1]})
    with pytest.raises(WorkbenchError, match=r"row 3: n is 2\.5"):
        result.predict({"n": [1, None, 2.5]})


def test_each_of_several_responses_gets_its_columns(houses):
    prior = "NormalInverseWishart(mu=[0, 0], kappa=1, nu=4, psi=[[1, 0], [0, 1]])"
    result = exact(
        houses, "multivariate_gaussian", formula="area + price ~ 1", priors={"mu_cov": prior}
    )
    found = result.predict({"id": [1, 2]}, draws=300)
    y = houses.price.to_numpy()
    psi = 1 + np.sum((y - y.mean()) ** 2) + 60 / 61 * y.mean() ** 2
    law = stats.t(63, y.sum() / 61, np.sqrt(psi * 62 / (61 * 63)))
    assert found["upper[price]"][1] == pytest.approx(law.ppf(0.975))
    area, price = (found.filter(regex=rf"draw_\d+\[{name}").iloc[0] for name in ("area", "price"))
    assert np.corrcoef(area, price)[0, 1] > 0.9


def test_the_plug_in_rules_out_tails_and_a_poor_fit_says_so():
    spec = {"family": "bernoulli", "formula": "heads ~ 1", "methods": ["mle"]}
    result = workbench.run(spec, data={"heads": [1, 1, 1]})
    assert result.predict({"toss": [4]})["mean"][0] == pytest.approx(4 / 5)
    with pytest.warns(UserWarning, match="plug-in|verdict"):
        assert result.fits["mle"].predict({"toss": [4]})["mean"][0] == 1

    spec |= {"methods": {"laplace": {"space": "natural"}}}
    poor = workbench.run(spec, data={"heads": [1] * 9 + [0]}).fits["laplace"]
    with pytest.warns(UserWarning, match="laplace fit, whose verdict is fail"):
        assert poor.predict({"toss": [4]}).verdict[0] == "fail"
