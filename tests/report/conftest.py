import numpy as np
import pytest

import workbench

HOSTILE = (
    "<script>alert(1)</script>",
    "$x$ and $\\frac$",
    "a_column_that_a_survey_tool_named_after_the_whole_of_its_rather_long_question",
    "体重 вес",
)


@pytest.fixture(scope="session")
def hostile_names():
    return HOSTILE


@pytest.fixture(scope="session")
def hostile():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=40) for name in HOSTILE}
    data["<img src=x>"] = sum(data.values()) + rng.normal(size=40)
    spec = {"name": "</title><b>name</b>", "family": "gaussian", "formula": "`<img src=x>` ~ ."}
    return workbench.run(spec, data=data, methods=["exact"])


@pytest.fixture(scope="session")
def coin():
    """With every kind of fit: exact, points, an approximation at its limit and a sampler."""
    spec = {"family": "bernoulli", "formula": "heads ~ 1", "priors": {"p": "Beta(2, 2)"}}
    methods = {"mle": {}, "map": {}, "laplace": {"space": "natural"}, "advi": {}, "nuts": {}}
    return workbench.run(spec, data={"heads": [1] * 9 + [0]}, methods=methods)


@pytest.fixture(scope="session")
def wide():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=400) for j in range(200)}
    data["y"] = 3 * data["x150"] + rng.normal(size=400)
    return workbench.run({"family": "gaussian", "formula": "y ~ ."}, data=data, methods=["exact"])


@pytest.fixture(scope="session")
def three_rows():
    data = {"x": [1, 2, 4], "y": [2, 2.5, 6]}
    return workbench.run({"family": "gaussian", "formula": "y ~ x"}, data=data, methods=["exact"])


@pytest.fixture(scope="session")
def groups(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "shops.csv"
    rows = "".join(f"{name};{5 * j + 3};100\n" for j, name in enumerate(HOSTILE))
    path.write_text(f"shop;sales;visits\n{rows}", encoding="utf-8")
    spec = {"family": "binomial", "formula": "sales ~ 1", "trials": "visits", "by": "shop"}
    return workbench.run(spec, data=path, methods=["exact"])


@pytest.fixture(scope="session")
def report_of(request, tmp_path_factory):
    """The path of the report on the result that a fixture names, drawn once."""
    folder = tmp_path_factory.mktemp("reports")

    def report(name):
        if not (folder / name).exists():
            request.getfixturevalue(name).save(folder / name)
        return folder / name / "report.html"

    return report
