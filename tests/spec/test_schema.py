import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import WorkbenchError
from workbench.spec.data_spec import DataSpec
from workbench.spec.load import load_spec
from workbench.spec.methods import OPTIONS, MeanFieldOptions, NutsOptions, Options, parse_options
from workbench.spec.schema import Spec

BASE = {"family": "gaussian", "formula": "y ~ x"}
FULL = BASE | {
    "name": "../$x$",
    "data": {"path": "a.csv", "skip": 0, "stream": False, "missing_values": [], "sheet": 2},
    "missing": "error",
    "success": True,
    "reference_levels": {"year": 2020},
    "priors": {"coefficients": "Lasso(auto)", "x": "Normal(1/3, sigma)", "sigma": "2"},
    "methods": {"grid": None, "nuts": {"draws": 1e3}, "erm": {"strength": 0}},
    "choose_penalty": {"grid": [1, 0.1]},
    "by": "shop",
    "control": 1,
    "questions": "x > 0",
    "seed": 0,
}


def load(**keys):
    return load_spec(BASE | keys)


def test_defaults():
    spec = load(priors=None)
    assert (spec.name, spec.seed, spec.interval, spec.missing) == ("model", 1, 0.95, "drop")
    assert spec.methods == {
        "map": Options(),
        "advi": MeanFieldOptions(coordinates="decorrelated"),
        "nuts": NutsOptions(),
    }
    assert (spec.data, spec.priors, spec.folder) == (None, {}, Path.cwd())


def test_shorthands():
    spec = load_spec(FULL)
    assert (spec.success, spec.control, spec.reference_levels) == ("true", "1", {"year": "2020"})
    assert (spec.priors["sigma"], spec.questions) == (2.0, ("x > 0",))
    assert load(data={"missing": "error", "decimal": ","}).missing == "error"
    assert load(data=Path("a.csv")).data == DataSpec(path="a.csv")


@pytest.mark.parametrize(
    "written", [["mle", "nuts"], "mle, nuts", {"mle": None, "nuts": {}}, ["mle", {"nuts": None}]]
)
def test_ways_to_write_methods(written):
    assert load(methods=written).methods == {"mle": Options(), "nuts": NutsOptions()}


def test_overrides_keep_options_and_name_their_flag():
    source = BASE | {"methods": {"nuts": {"draws": 50}, "map": None}}
    spec = load_spec(source, methods=["nuts", "mle"], seed=0)
    assert (spec.methods, spec.seed) == ({"nuts": NutsOptions(draws=50), "mle": Options()}, 0)
    merged = load_spec(source, methods={"nuts": {"chains": 2}})
    assert merged.methods == {"nuts": NutsOptions(draws=50, chains=2)}
    with pytest.raises(WorkbenchError, match=r"^--methods: .*Did you mean 'nuts'"):
        load_spec(source, methods=["nust"])
    with pytest.raises(WorkbenchError, match=r"^--seed: .*-1"):
        load_spec(source, seed=-1)


def test_options_given_in_python():
    assert parse_options("nuts", {"draws": np.int64(50)}) == NutsOptions(draws=50)
    with pytest.raises(WorkbenchError, match=r"nuts.draw: .*Did you mean 'draws'"):
        parse_options("nuts", {"draw": 50})
    with pytest.raises(WorkbenchError, match="Did you mean 'advi'"):
        parse_options("adv", {})


def test_python_data_passes_through_and_is_cut_short_in_the_text():
    columns = {"x": np.arange(10**6), "y": pd.Series(np.zeros(10**6)), "z": (1,) * 10**6}
    spec = load(data={"columns": columns}, seed=np.int64(3), priors={"sigma": np.float32(2)})
    assert all(spec.data.columns[name] is values for name, values in columns.items())
    assert (spec.seed, spec.priors) == (3, {"sigma": 2.0})
    assert yaml.safe_load(spec.text)["data"]["columns"]["x"] == [*range(20), "… 999980 more"]
    assert "data" not in spec.to_plain()
    for frame in (pd.DataFrame({"y": [1, 2]}), pl.DataFrame({"y": [1, 2]})):
        assert load(data=frame).data.frame is frame
        assert "2 × 1" in load(data=frame).text


def test_plain_form_and_text_load_back():
    spec = load_spec(FULL)
    assert load_spec(json.loads(json.dumps(spec.to_plain()))) == spec
    assert load_spec(yaml.safe_load(spec.text)) == spec
    assert spec != load_spec(FULL, seed=2)


def test_origin_survives_copying_and_pickling(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps(FULL, indent=1))
    spec = load_spec(path)
    for other in (spec.model_copy(update={"seed": 2}), pickle.loads(pickle.dumps(spec))):
        assert other.place("formula") == f"{path}, line 3, formula"
        assert (other.folder, other.text) == (tmp_path, path.read_text())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prior": {}}, "Did you mean 'priors'"),
        ({"draws": 10}, "belongs under `methods.nuts`"),
        ({"family": None}, "'family' is missing"),
        ({"version": 2, "novelty": 1}, "version 2.*Upgrade"),
        ({"seed": True}, "seed: expected a whole number, but found true"),
        ({"seed": 1.5}, "whole number"),
        ({"seed": 2**63}, "at most"),
        ({"interval": 95}, "below 1, but found 95"),
        ({"interval": float("nan")}, "finite"),
        ({"priors": {"x": True}}, "priors.x: expected a prior"),
        ({"priors": {"x": float("inf")}}, "finite"),
        ({"priors": {"sigma": 1, "sigma2": 1}}, "Keep one"),
        ({"methods": []}, "no method is named"),
        ({"methods": ["map", "map"]}, "named twice"),
        ({"methods": {"map": {"steps": 1}}}, "takes no options"),
        ({"methods": {"nuts": {"draws": 10**9}}}, "methods.nuts.draws: .*at most 1,000,000"),
        ({"methods": {"nuts": {"sampler": "stan"}}}, "'nutpie' or 'pymc'"),
        ({"choose_penalty": {"folds": 5}}, "nothing to choose"),
        ({"control": "A"}, "add `by: COLUMN`"),
        ({"data": {"y": [1]}}, "goes under `columns`"),
        ({"data": {"path": "a.csv", "columns": {"y": [1]}}}, "given twice"),
        ({"data": {"columns": {"y": [1], "x": [1, 2]}}}, "columns.x: its length is 2"),
        ({"data": {"columns": {"y": "101"}}}, "expected a list"),
        ({"data": {"columns": {"y": np.eye(2)}}}, "expected a list"),
        ({"data": {"columns": {"y": [1, [2]]}}}, "y, item 2: expected a single value"),
        ({"data": {"missing": "drop"}, "missing": "error"}, "disagrees"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(WorkbenchError, match=message):
        load(**keys)


def test_json_schema_describes_every_key_and_the_shorthands():
    schema = Spec.model_json_schema()
    keys, data = schema["properties"], schema["$defs"]["DataSpec"]["properties"]
    assert all(key["description"] for key in [*keys.values(), *data.values()])
    assert schema["required"] == ["family", "formula"]
    assert {"type": "string"} in keys["data"]["anyOf"]
    assert data.keys() == DataSpec.model_fields.keys() - {"frame"} | {"missing"}
    assert keys["methods"]["anyOf"][-1]["properties"].keys() == OPTIONS.keys()


def test_loading_a_spec_imports_no_numerical_library():
    program = "import sys, workbench.spec.load; print({'numpy', 'pandas'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "set()\n"


words = st.sampled_from(
    [*OPTIONS, *DataSpec.model_fields, *NutsOptions.model_fields, "missing", "Ridge(auto)"]
)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | words
values = st.recursive(
    scalars | st.just(10**400),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words | scalars, inner, max_size=2),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.sampled_from([*Spec.model_fields, *["data", "methods", "priors"] * 4]), values)
def test_any_value_gives_a_spec_or_a_refusal(key, value):
    try:
        plain = load(**{key: value}).to_plain()
    except WorkbenchError:
        return
    assert load_spec(json.loads(json.dumps(plain, allow_nan=False))).to_plain() == plain
