"""Reports on models that have no kernel or no GLM view, from draws made by hand."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hierarchy import hierarchical
from support import model_of, text_of

from workbench.cli.tables import show
from workbench.fits.estimates import Draws
from workbench.fits.fit import Fit, Reference
from workbench.fits.summary import summarise
from workbench.model.terms import Predictor
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Prior
from workbench.report.cards.findings import run_findings
from workbench.report.equations import describe_model
from workbench.report.estimates import featured_names
from workbench.report.page import render_run
from workbench.report.paragraph import methods_paragraph
from workbench.store.record import Run
from workbench.verdicts import Check

COSTS = {"cost": [3.0, 5, 4, 9], "age": [1, 2, 3, 4]}


def run_around(model, **centres):
    """A passing `nuts` fit, with sds near 0.02. Its means are these values, and 1 for the rest."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.02, (200, len(model.names)))
    theta = np.array([centres.get(name, 1) for name in model.names]) + np.stack([noise, -noise])
    statistics = {"energy": rng.normal(size=(2, 200)), "diverging": np.zeros((2, 200), bool)}
    draws, check = Draws(theta, statistics), Check("planted", "pass", 0, 1, "Planted.")
    fit = Fit("nuts", draws, summarise(model, draws, 0.95), (check,), engine="pymc")
    return Run("run", 1, 0.95, {}, "", model, Reference("none", "None."), {"nuts": fit}, "nuts")


def equations_of(model):
    found = describe_model(model)
    lines = (*found.likelihood, *found.priors)
    return [(line.left + f" {line.relation} " + line.right).striptags() for line in lines]


def test_a_gamma_regression_is_written_on_the_log_of_its_mean():
    model = model_of(family="gamma", formula="cost ~ age", data=COSTS)
    lines = equations_of(model)
    assert lines[:2] == ["costi ∼ Gamma(shape α, mean μi)", "log(μi) = β0 + β1 agei"]
    assert lines[-1].startswith("α ∼ ")
    assert "gamma regression (cost ~ age) with a log link" in methods_paragraph(run_around(model))


@pytest.mark.parametrize(
    ("ratio", "words"),
    [(3, "about 3.00 times the expected cost"), (1.5, "a rise of about 50% in expected cost")],
)
def test_a_gamma_slope_is_a_ratio_of_means(ratio, words):
    model = model_of(family="gamma", formula="cost ~ age", data=COSTS)
    headline = run_findings(run_around(model, age=np.log(ratio))).headline
    assert headline == f"One more unit of age goes with {words}."


@pytest.mark.parametrize(
    ("family", "title"), [("gamma", "mean"), ("poisson", "rate"), ("studentt", "centre")]
)
def test_the_family_names_its_one_parameter(family, title):
    run = run_around(model_of(family=family, formula="cost ~ 1", data=COSTS), mu=5)
    assert run_findings(run).headline == f"The {title} of cost is about 5.000."


def test_a_term_goes_by_its_name_and_a_nested_prior_shows_its_parent():
    lines = equations_of(hierarchical().model)
    assert lines[1] == "μi = β0 + β1 xi + group_indexi"
    assert lines[-2:] == ["tau ∼ HalfNormal(scale 3)", "effectsj ∼ Normal(mean 0, sd tau)"]


def test_an_auxiliary_parameter_with_a_predictor_has_an_equation():
    model = hierarchical().model
    linear, varying = model.mean.terms
    mean, noise = replace(model.mean, terms=(linear,)), Predictor("log", (varying,))
    lines = equations_of(replace(model, mean=mean, auxiliary={"sigma": noise}))
    assert lines[:3] == ["yi ∼ Normal(μi, σi)", "μi = β0 + β1 xi", "log(σi) = group_indexi"]


def test_latent_parameters_are_listed_nowhere(capsys):
    run = run_around(hierarchical().model, x=0.2)
    report = render_run(run)
    show(run)
    page, terminal = text_of(report.html), capsys.readouterr().out
    assert "effects[" not in report.html + terminal
    assert re.search(r"\n\s*tau\s+1\.0", terminal)
    assert "One more unit of x goes with a rise of about 0.20 in y" in page
    assert "Normal(mean 0, sd tau) for the elements of effects" in page
    assert "Panel: tau." in report.html.partition('id="diagnostics"')[2]
    assert "Shown: the" not in page


def test_many_hyperparameters_leave_room_for_the_slopes():
    prior = Prior("HalfNormal", {"sigma": 1.0})
    many = tuple(Variable.scalar(Parameter(f"h{j}", prior), "hyperparameter") for j in range(9))
    names = featured_names(run_around(replace(hierarchical().model, hyperparameters=many)))
    assert (len(names), "x" in names) == (6, True)
