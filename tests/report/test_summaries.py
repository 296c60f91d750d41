"""With a planted misfit, no summary of a run reads as all clear."""

import base64
import csv
import io
import re

import numpy as np
import pytest
from scipy import stats
from support import text_of

import workbench
from workbench.cli.tables import show
from workbench.exhibits import Figure
from workbench.report.cards.judgements import fit_to_data
from workbench.report.check_values import meaning_of
from workbench.report.index import index_entry, render_index
from workbench.report.outline import run_outline
from workbench.report.paragraph import methods_paragraph
from workbench.report.plots.canvas import drawing

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 2, 300)
NO = "Does the model fit the data? No."


def run(formula, data, family="gaussian", **keys):
    return workbench.run(formula, data=data, family=family, methods=["exact"], **keys)


def figures_of(result, study):
    (section,) = result._record.studies[study].sections
    return {block.key: block for block in section.blocks if isinstance(block, Figure)}


@pytest.fixture(scope="module")
def misfit():
    """Overdispersed counts, fitted as Poisson. One row has a gap."""
    y = RNG.poisson(np.exp(X + RNG.normal(0, 1.5, 300)))
    return run("y ~ x", {"x": [None, *X[1:]], "y": y}, "poisson", effects=["x"])


def test_every_summary_gives_the_misfit_and_the_dropped_row(misfit, tmp_path, capsys):
    record = misfit._record
    assert misfit.best.verdict == "pass"
    show(record)
    summaries = {
        "terminal": capsys.readouterr().out,
        "repr": repr(misfit),
        "notebook": text_of(misfit._repr_html_()),
        "index": text_of(render_index([index_entry(record, "")])),
        "page": text_of(misfit.report(tmp_path / "report.html").read_text(encoding="utf-8")),
    }
    for name, text in summaries.items():
        assert NO in text, name
        assert re.search("1 (row )?dropped", text), name
    assert "flagged: dispersion" in methods_paragraph(record)
    assert "Good" not in summaries["page"]
    assert "these effects may be biased" in summaries["page"]
    with pytest.warns(UserWarning, match="failed a check against the data"):
        misfit.effects()


def test_captions_say_what_this_plot_shows(misfit):
    figures = figures_of(misfit, "model_fit")
    assert "further than any" in figures["posterior-predictive"].caption
    assert figures["posterior-predictive"].panels[0].x_log
    assert "misses the dispersion" in figures["predictive-statistics"].caption
    assert int(re.search(r"holds (\d+)%\.", figures["residuals"].caption)[1]) < 80


@pytest.mark.parametrize("prior", [(1, 1), (8, 12)])
def test_the_updating_caption_gives_the_overlap_of_two_betas(prior):
    result = run("y ~ 1", {"y": [1] * 9 + [0] * 3}, "bernoulli", priors={"p": f"Beta{prior}"})
    p = np.linspace(0, 1, 2001)
    curves = stats.beta.pdf(p, 10, 4), stats.beta.pdf(p, 9 + prior[0], 3 + prior[1])
    said = re.search(r"(\d+)% for p", figures_of(result, "updating")["updating"].caption)
    assert int(said[1]) == pytest.approx(100 * np.trapezoid(np.minimum(*curves), p), abs=1)


def test_an_effects_caption_gives_the_ends_of_its_curve():
    x = np.linspace(0, 10, 50)
    result = run("y ~ x", {"x": x, "y": 100 - 10 * x}, priors={"sigma": 0.001}, effects=["x"])
    caption = figures_of(result, "effects")["effect"].caption
    assert re.search(r"y runs from 0 at x = 10.0 to 100 at x = 0.0\.", caption), caption


def test_a_true_models_residuals_are_those_of_least_squares():
    y = X + RNG.normal(size=300)
    residuals, coverage = figures_of(run("y ~ x", {"x": X, "y": y}), "model_fit")[
        "residuals"
    ].panels
    plain = y - np.polyval(np.polyfit(X, y, 1), X)
    expected, found = stats.norm.cdf(plain / plain.std()), stats.norm.cdf(residuals.series[1].y)
    assert np.abs(found - expected).max() < 4 * 0.5 / np.sqrt(1000)
    assert np.abs(coverage.series[1].y - coverage.series[1].x).max() < 1.95 / np.sqrt(300)


@pytest.mark.parametrize(("is_true", "least", "most"), [(True, 8, 10), (False, 0, 5)])
def test_the_calibration_plot_tells_a_wrong_curve(is_true, least, most):
    chance = 1 / (1 + np.exp(2 - 2 * X)) if is_true else np.where(np.abs(X - 1.2) < 0.4, 0.95, 0.05)
    y = np.random.default_rng(1).random(300) < chance
    figure = figures_of(run("y ~ x", {"x": X, "y": y}, "bernoulli"), "model_fit")
    inside = int(re.search(r"Here (\d+) of 10", figure["predictive-calibration"].caption)[1])
    assert least <= inside <= most


def test_a_statistic_of_a_sample_is_not_called_the_datas():
    result = run("y ~ 1", {"y": np.tile([0, 80], 2500)}, "poisson")
    messages = {c["name"]: c["message"] for c in result.to_dict()["model_fit"]["checks"]}
    assert re.match(r"In a sample of 2,000 rows, the total is \d\d,\d\d\d,", messages["total"])


def test_a_warning_on_sensitivity_is_counted_and_listed():
    priors = {"mu": "Normal(1, 0.1)", "sigma": 1}
    result = run("y ~ 1", {"y": X[:20]}, priors=priors, studies=["sensitivity"])
    (check,) = result.to_dict()["sensitivity"]["checks"]
    judgement = fit_to_data(result._record)
    assert (check["verdict"], judgement.reason.startswith("All")) == ("warn", False)
    assert check["message"] in [remark.text for remark in judgement.remarks]
    assert "prior sensitivity" in methods_paragraph(result._record)


def test_every_value_of_a_check_is_explained(coin, misfit):
    for record in (coin._record, misfit._record):
        checks = [*record.model_checks, *(c for fit in record.fits.values() for c in fit.checks)]
        assert [c.name for c in checks if c.value is not None and not meaning_of(c)] == []


def test_the_paragraph_names_the_lasso_and_how_its_strength_was_chosen():
    data = {"x": X, "z": X[::-1], "y": X + RNG.normal(size=300)}
    keys = {"priors": {"coefficients": "Lasso(auto)"}, "choose_penalty": {"folds": 3}}
    result = workbench.run("y ~ x + z", data=data, family="gaussian", methods="map", **keys)
    text = methods_paragraph(result._record)
    written = float(re.search(r"lasso penalty of strength λ = ([\d.]+\d)", text)[1])
    assert written == pytest.approx(result.to_dict()["penalty_choice"]["strength"], rel=1e-3)
    assert "by 3-fold cross-validation" in text


def test_the_loss_against_the_best_variant_and_the_groups_paragraph():
    wins, tries = np.array([100, 130, 133]), 1000
    data = {"g": list("abc"), "y": wins, "n": [tries] * 3}
    result = run("y ~ 1", data, "binomial", trials="n", by="g", control="a")
    grid = np.linspace(0, 0.3, 30_001)
    below = stats.beta(wins + 1, tries - wins + 1).cdf(grid[:, None]).prod(axis=1)
    losses = np.trapezoid(1 - below, grid) - (wins + 1) / (tries + 2)
    for level, loss in zip("abc", losses, strict=True):
        best = result.to_dict()["groups"][level]["best"]["p"]
        assert best["expected_loss"] == pytest.approx(loss, abs=4 * best["expected_loss_error"])
    study = result._record.study
    assert any("safest choice is c" in text for text in study.findings)
    assert "separately to each of 3 levels of g" in study.sections[-1].blocks[0]


def test_teaching_can_be_left_out():
    result = run("y ~ x", {"x": X, "y": X + RNG.normal(size=300)}, teaching=False)
    with drawing():
        keys = {part.key for part in run_outline(result._record)}
    assert {"effects", "model-fit", "prediction"} <= keys
    assert not keys & {"updating", "penalties"}
    assert list(figures_of(result, "fitted_curves")) == ["fitted-curves"]


def test_the_terminal_keeps_the_largest_effect_and_gives_its_interval(wide, capsys):
    show(wide._record)
    (line,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith(" x150 "))
    numbers = wide.best.summary().loc["x150"]
    assert f"{numbers['lower']:.3f} to {numbers['upper']:.3f}" in line


def first_csv(html):
    encoded = re.search(r'href="data:text/csv;base64,([^"]+)"', html)[1]
    return list(csv.DictReader(io.StringIO(base64.b64decode(encoded).decode("utf-8-sig"))))


def test_a_table_is_offered_as_csv_with_every_digit_and_no_formula(tmp_path):
    result = run("y ~ `=x`", {"=x": X, "y": X + RNG.normal(size=300)}, teaching=False)
    page = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    (row,) = first_csv(page.partition('id="effects"')[2])
    assert row["Predictor"] == "'=x, per 1"
    assert float(row["Effect"]) == result.to_dict()["effects"][0]["mean"]
    on_first_screen = [float(row["Upper"]) for row in first_csv(page)]
    assert on_first_screen == result.best.summary()["upper"].tolist()
    checks = first_csv(page.partition('id="checks')[2])
    assert [row["Message"] for row in checks] == [c["message"] for c in result.best.checks]
    assert 'href="plots/' not in page  # a report on its own has no folder to link to


def test_the_reports_of_a_folder_link_to_their_index(command, tmp_path):
    spec = "family: bernoulli\nformula: y ~ 1\ndata: {columns: {y: [0, 1, 1]}}\nmethods: exact\n"
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/coin.yaml").write_text(spec)
    report = tmp_path / "reports/coin/report.html"
    for arguments in (("run", "specs"), ("report", report.parent)):
        assert command(*arguments)[0] == 0
        assert 'href="../index.html"' in report.read_text(encoding="utf-8")


def test_the_methods_side_by_side_are_offered_as_csv(coin, report_of):
    page = report_of("coin").read_text(encoding="utf-8").partition('id="estimates"')[2]
    estimates = {row["Method"]: float(row["Estimate"]) for row in first_csv(page)}
    assert [estimates["exact"], estimates["mle"]] == pytest.approx([11 / 14, 9 / 10])
    assert "laplace (fail)" in estimates
