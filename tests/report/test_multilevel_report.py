"""The page, the terminal and the saved folder of a multilevel run."""

import numpy as np
import pytest
import xarray
from group_runs import analysis_of, grouped, run_of
from support import text_of

import workbench
from workbench.api.result import Result
from workbench.cli.tables import show
from workbench.report.cards.findings import run_findings
from workbench.report.equations import describe_model
from workbench.report.paragraph import methods_paragraph

FACTOR = "<b>a/b</b>"
FORMULA = f"y ~ x + (x | `{FACTOR}`)"
SCHOOLS = {
    "y": [28, 8, -3, 7, -1, 1, 18, 12],
    "error": [15, 10, 16, 11, 9, 11, 10, 18],
    "school": list("ABCDEFGH"),
}


@pytest.fixture(scope="module")
def data(hostile_names):
    found = grouped(35, 6, slope_sd=1)
    labels = [*hostile_names, "=1+1", *(f"level {j}" for j in range(30))]
    return found | {
        FACTOR: [labels[code] for code in found["g"]],
        "y": found["y"] + 3 * (found["g"] < 5),
    }


@pytest.fixture(scope="module")
def run(data):
    return run_of(analysis_of(FORMULA, data))


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    return Result(run).save(tmp_path_factory.mktemp("multilevel") / "run")


def equations_of(formula, data, **keys):
    found = describe_model(analysis_of(formula, data, draws=4, **keys).model)
    return [
        (e.left + f" {e.relation} " + e.right).striptags()
        for e in (*found.likelihood, *found.priors)
    ]


def test_the_page_has_every_exhibit_and_labels_stay_text(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "<script>" not in page
    assert FACTOR not in page
    assert "<script>alert(1)</script> 6 " in text_of(page)
    assert "z(" not in text_of(page)
    plots = {path.stem for path in (folder / "plots").iterdir()}
    assert {"group-ranks", "group-pooling", "group-curves", "group-statistics"} <= plots


def test_a_saved_run_loads_whole(run, folder):
    loaded = workbench.load_run(folder)
    assert loaded.to_dict() == Result(run).to_dict()
    assert loaded._record.model.parameters == run.model.parameters
    assert loaded.best.to_datatree().equals(Result(run).best.to_datatree())


def test_the_draws_hold_the_effects_by_level_and_the_correlation(run, folder):
    reported = Result(run).to_dict()["fits"]["nuts"]["group_effects"][FACTOR]["x"]["=1+1"]
    name = FACTOR.replace("/", "∕")
    with xarray.open_datatree(folder / "draws" / "nuts.nc") as tree:
        effects = tree["posterior"][f"effect({name})"].sel({name: "=1+1", f"{name}_term": "x"})
        assert float(effects.mean()) == pytest.approx(reported["mean"])
        assert np.all(tree["posterior"][f"cor(Intercept, x | {name})"] == 0)


def test_the_draws_hold_every_variable_of_the_pymc_model(run, data):
    built = workbench.load({"family": "gaussian", "formula": FORMULA}, data=data).to_pymc()
    posterior = Result(run).best.to_datatree()["posterior"]
    for variable in built.free_RVs:
        assert posterior[variable.name].dims[2:] == built.named_vars_to_dims.get(variable.name, ())


def test_a_file_of_draws_is_thinned_when_the_effects_are_many(tmp_path):
    run = run_of(analysis_of("y ~ (1 | g)", grouped(10_000, 2), draws=200), ())
    Result(run).save(tmp_path, report=False)
    with xarray.open_datatree(tmp_path / "draws" / "nuts.nc") as tree:
        assert tree["posterior"]["effect(g)"].shape == (2, 50, 10_000, 1)
    assert (tmp_path / "record" / "run.json").stat().st_size < 500_000


def test_the_equations_show_each_factors_effects():
    data = grouped() | {"h": np.arange(240) % 6}
    lines = equations_of("y ~ x + (x | g) + (1 | h)", data, priors={"group_cor": "LKJ(3)"})
    assert lines[1:4] == [
        "μi = β0 + β1 xi + u0, g[i] + u1, g[i] xi + vh[i]",
        "(u0, j, u1, j) ∼ MvNormal(0, Σ)",
        "vj ∼ Normal(0, sd(Intercept | h))",
    ]
    assert "cor(Intercept, x | g) ∼ LKJ(3)" in lines


def test_known_errors_are_named_and_are_no_predictor(capsys):
    run = run_of(analysis_of("y ~ 1 + (1 | school)", SCHOOLS, se="error"))
    assert equations_of("y ~ 1 + (1 | school)", SCHOOLS, se="error")[2] == "σi = errori"
    paragraph = methods_paragraph(run)
    assert "with error as their known standard errors" in paragraph
    assert "vary over the 8 levels of school" in paragraph
    assert run_findings(run).headline.startswith("The mean of y in a typical group is about")
    show(run)
    assert "No school is clearly the highest. A has the best chance" in capsys.readouterr().out
