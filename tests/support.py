"""Helpers shared by the tests."""

from workbench.model.build import build_model
from workbench.spec.load import load_spec


def model_of(*, data, **spec):
    """The resolved model of a spec, with `data` as {column: values}."""
    return build_model(load_spec(spec), data)
