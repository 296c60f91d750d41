"""What a report holds, and how results look in a notebook."""

import re
from dataclasses import replace

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from support import text_of

import workbench
from workbench.exhibits import ReportTable
from workbench.fits.estimates import Draws
from workbench.report.plots.canvas import drawing
from workbench.report.plots.colours import colour_of
from workbench.report.plots.sampler import sampler_plots
from workbench.report.sufficient import sufficient_table
from workbench.spec.methods import OPTIONS as METHODS


@pytest.fixture
def page(report_of):
    return lambda name: report_of(name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["coin", "hostile", "wide", "three_rows", "groups"])
def test_a_report_is_small_and_every_figure_has_words_and_a_file(page, report_of, name):
    assert report_of(name).stat().st_size < 3_000_000
    figures = re.findall(r"<figure.*?</figure>", page(name), flags=re.DOTALL)
    assert len(figures) == len(list((report_of(name).parent / "plots").glob("*.png"))) > 0
    for figure in figures:
        assert re.search(r"<figcaption><b>Figure \d+\. .+?</b> .{20,}</figcaption>", figure)
        assert len(re.findall(r'alt="[^"]{20,}"', figure)) == figure.count("<img") > 0


def test_the_coin_sets_its_estimates_side_by_side(page):
    text = text_of(page("coin"))
    assert "Beta(2, 2) becomes Beta(11, 3)" in text
    for shown in (f"MLE {9 / 10:.2f}", f"MAP {10 / 12:.2f}", f"Posterior mean {11 / 14:.2f}"):
        assert shown in text
    assert f"shrinkage weight is {4 / 14:.3f}" in text
    assert re.search(r"Sufficient statistics.* Successes 9 Failures 1 ", text)


def test_sufficient_statistics_of_a_regression_carry_the_columns_names(three_rows):
    model = three_rows._record.model
    statistics = {"n": 3, "r_factor": [[1.0, 2.0, 3.0], [0.0, 4.0, 5.0], [0.0, 0.0, 6.0]]}
    table = sufficient_table(model, statistics)
    assert isinstance(table, ReportTable)
    assert (table.header[1:], table.rows[1]) == (("Intercept", "x", "y"), ("x", None, 4.0, 5.0))
    assert sufficient_table(model, {"n": 3}) is None


def test_what_was_detected_is_shown(page, tmp_path):
    path = tmp_path / "sizes.csv"
    path.write_text("Größen\n\nid;größe\n1;1,5\n2;2,5\n3;\n4;2,0\n", encoding="cp1252")
    result = workbench.run(
        {"family": "gaussian", "formula": "größe ~ 1"}, data=path, methods=["exact"]
    )
    text = text_of(result.report(tmp_path / "report.html").read_text(encoding="utf-8"))
    for shown in (
        "Separator semicolon",
        "Decimal mark comma",
        "1252",
        "Skipped lines",
        "1 dropped",
    ):
        assert shown in text
    assert "Separator semicolon" in text_of(page("groups"))


def test_a_wide_model_leads_with_its_first_predictors_and_lists_all(page):
    text = text_of(page("wide"))
    assert "Not shown: x10, x11, x12 and 187 more" in text
    assert "Showing 6 of 202 parameters" in text
    estimates = text_of(page("wide").partition('id="estimates"')[2].partition("</section>")[0])
    assert all(f" x{j} " in estimates for j in range(200))


def test_figures_are_those_of_the_report_and_leave_matplotlib_alone(coin, report_of):
    import matplotlib.pyplot as plt

    files = {path.stem for path in (report_of("coin").parent / "plots").iterdir()}
    before, held = dict(mpl.rcParams.copy()), plt.get_fignums()
    figures = coin.figures()
    assert figures.keys() == files >= {"updating", "nuts_trace", "nuts_rank", "nuts_energy", "elbo"}
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert (dict(mpl.rcParams.copy()), plt.get_fignums()) == (before, held)
    (axes,) = figures["posterior"].axes
    assert axes.get_xlabel() == "p"
    assert colour_of("advi") in {line.get_color() for line in axes.lines}
    assert figures["elbo"].axes[0].lines[0].get_color() == colour_of("advi")
    legend = [text.get_text() for text in figures["posterior"].legends[0].get_texts()]
    assert "laplace (fail)" in legend


@pytest.mark.parametrize(("chains", "is_stuck"), [(1, False), (4, True)])
def test_a_lone_or_stuck_chain_can_be_drawn(coin, chains, is_stuck):
    run, fit = coin._record, coin._record.fits["nuts"]

    def cut(values):
        return np.full_like(values, values[0, 0]) if is_stuck else values[:chains]

    statistics = {name: cut(values) for name, values in fit.estimate.sampler_statistics.items()}
    fit = replace(fit, estimate=Draws(cut(fit.estimate.theta), statistics))
    with drawing():
        keys = [plot.key for plot in sampler_plots(run, fit)]
    assert "nuts_trace" in keys
    assert ("nuts_rank" in keys) == (chains > 1)


def test_each_method_has_a_colour_of_its_own():
    assert len({colour_of(method) for method in METHODS} - {colour_of("neutral")}) == len(METHODS)


def test_results_and_fits_are_tables_in_a_notebook(coin, groups):
    assert "<table>" in coin._repr_html_()
    assert "p 0.79 0.11 0.55 to 0.95" in text_of(coin._repr_html_())
    assert text_of(coin.fits["laplace"]._repr_html_()).startswith("laplace : fail")
    assert "p 0.90" in text_of(coin.fits["mle"]._repr_html_())
    assert "<table>" in groups._repr_html_()


def test_a_notebook_shows_hostile_names_as_text(hostile, groups, hostile_names):
    for shown in (hostile, hostile.fits["exact"], groups):
        markup = shown._repr_html_()
        assert "<script" not in markup
        assert "<img" not in markup
        assert all(name in text_of(markup) for name in hostile_names)
