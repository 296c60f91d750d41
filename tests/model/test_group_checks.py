"""Group terms that are refused or warned of, and their near neighbours that are not."""

import numpy as np
import pytest
from group_runs import grouped

from workbench.errors import WorkbenchError
from workbench.model.build import build_model
from workbench.spec.load import load_spec

DATA = grouped(12, 6)
G, X = DATA["g"], DATA["x"]
DATA |= {
    "h": np.arange(72) % 6,
    "name": [f"site {11 - code}" for code in G],
    "region": [f"r{code // 2}" for code in G],
    "treated": G % 2,
    "size": np.sqrt(G + 1.0),
}
FLAT = {"group_sd": "HalfFlat()"}


def built(formula, data=DATA, family="gaussian", **keys):
    return build_model(load_spec({"family": family, "formula": formula, **keys}), data)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ size + (size | g)", "size never varies within a level of 'g'"),
        ("y ~ x + (x + region || g)", "region never varies within"),
        ("y ~ name + (1 | name)", "name already gives each level of 'name'"),
        ("y ~ C(g) + (1 | name)", r"C\(g\) already gives"),
        ("y ~ name + (1 | region)", "name already gives each level of 'region'"),
        ("y ~ region * C(treated) + (1 | g)", "already gives each level of 'g'"),
        ("y ~ (1 | g) + (1 | name)", "'g' and 'name' split the rows into the same 12 groups"),
        ("y ~ (1 | g/region)", "'g' and 'g:region' split"),
    ],
)
def test_terms_that_the_rows_cannot_tell_apart_are_refused(formula, message):
    with pytest.raises(WorkbenchError, match=message):
        built(formula)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ size + region + (x | g)",
        "y ~ name + (0 + x | name)",
        "y ~ g + (1 | g)",
        "y ~ x:name + (1 | name)",
        "y ~ (1 | region/g) + (1 | h)",
        "y ~ x + (1 | g) + (0 + x | name)",
    ],
)
def test_their_sound_neighbours_draw_no_warning(formula):
    assert built(formula).warnings == ()


def test_what_leans_on_the_priors_draws_a_warning():
    assert "'treated' has only 2 levels" in built("y ~ (1 | treated)").warnings[0]
    assert "24 effects and there are 24 rows" in built("y ~ (x | g)", grouped(12, 2)).warnings[0]
    assert "size never varies" in built("y ~ (0 + size | g)").warnings[0]


def test_a_level_for_every_row_is_caught_whatever_the_noise():
    data = DATA | {"id": np.arange(72)}
    with pytest.raises(WorkbenchError, match="'id' has a level for every row"):
        built(["y ~ x + (1 | id)", "sigma ~ x"], data)
    assert "for every row" in built("treated ~ x + (1 | id)", data, "bernoulli").warnings[0]
    assert built("h ~ x + (1 | id)", data, "poisson").warnings == ()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_labels_written_only_on_first_rows_are_refused(family):
    labels = [name if j % 6 == 0 else None for j, name in enumerate(DATA["name"])]
    with pytest.raises(WorkbenchError, match=r"row 2: .* Fill the labels down"):
        built("h ~ (1 | name)", DATA | {"name": labels}, family)


def test_a_stray_gap_is_dropped_and_placed():
    model = built("y ~ (1 | g)", DATA | {"g": np.where(np.arange(72) == 8, np.nan, G)})
    assert model.row_count == 71
    assert any("row 9: a row with no 'g' belongs to no group" in w for w in model.data.warnings)


@pytest.mark.parametrize(
    ("formula", "priors", "fewest"),
    [
        ("y ~ x + (1 | g)", {}, 2),
        ("y ~ x + (1 | g)", {"Intercept": "Flat()", "coefficients": "Flat()"}, 3),
        ("y ~ x + size + (1 | g)", {"Intercept": "Flat()", "coefficients": "Flat()"}, 4),
        ("y ~ x + (0 + x | g)", {"x": "Flat()"}, 3),
    ],
)
def test_a_flat_sd_needs_two_levels_beyond_the_flat_coefficients_between_them(
    formula, priors, fewest
):
    def first(count):
        return {name: np.asarray(values)[count > G] for name, values in DATA.items()}

    assert not built(formula, first(fewest), priors=FLAT | priors).is_proper
    with pytest.raises(WorkbenchError, match=f"needs {fewest} levels|only one level"):
        built(formula, first(fewest - 1), priors=FLAT | priors)


def test_levels_with_one_outcome_do_not_hold_a_flat_sd():
    def outcomes(mixed):
        return DATA | {"y": np.where(mixed > G, DATA["h"] % 2, G % 2)}

    assert not built("y ~ (1 | g)", outcomes(2), "bernoulli", priors=FLAT).is_proper
    with pytest.raises(WorkbenchError, match="only 1 of the 12 of 'g' bear on it"):
        built("y ~ (1 | g)", outcomes(1), "bernoulli", priors=FLAT)


@pytest.mark.parametrize(
    ("formula", "y"),
    [
        ("y ~ x + (1 | g)", DATA["size"]),
        ("y ~ x + (x | g)", 1000 + DATA["size"] * X + np.sin(G)),
        ("y ~ x + (1 | g) + (1 | h)", X + np.sin(G) + np.cos(DATA["h"])),
    ],
)
def test_a_response_that_the_groups_fit_exactly_is_refused(formula, y):
    with pytest.raises(WorkbenchError, match="fit y exactly"):
        built(formula, DATA | {"y": y})
    assert built(formula, DATA | {"y": y}, priors={"sigma": 1}).known == {"sigma": 1}
    assert built(formula, DATA | {"y": y + 1e-6 * DATA["y"]}).row_count == 72


@pytest.mark.parametrize(
    ("name", "is_flagged"),
    [("Subject", True), ("patient_id", True), ("userID", True), ("acid", False), ("COVID", False)],
)
def test_a_slope_on_an_identifier_draws_a_warning(name, is_flagged):
    data = DATA | {name: G}
    assert any(f"(1 | {name})" in w for w in built(f"y ~ {name}", data).warnings) == is_flagged
    assert not built(f"y ~ C({name})", data).warnings


def test_the_refusal_of_an_identifier_points_to_the_pooled_model():
    with pytest.raises(WorkbenchError, match=r"write \(1 \| tag\) to pool"):
        built("y ~ tag", DATA | {"tag": [f"t{j}" for j in range(72)]})
