"""A model that has been resolved but not fitted."""

from typing import TYPE_CHECKING, Any

from workbench.api.catalogue import run_guard
from workbench.api.fit import Fit
from workbench.api.preparation import Prepared, prepare
from workbench.api.running import SpecSource, record_of
from workbench.errors import NoAnswerError
from workbench.quiet import quiet
from workbench.spec.load import load_spec
from workbench.spec.methods import parse_options
from workbench.verify.analysis import analyse

if TYPE_CHECKING:
    from workbench.inference.pymc_engine.plain import PymcModel


class Model:
    """A spec with its data read and every prior set. Get one from `workbench.load`."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared

    @property
    def priors(self) -> dict[str, str]:
        """Every parameter's prior, the defaults included."""
        return self._prepared.model.described_priors()

    def to_pymc(self) -> "PymcModel":
        """A new, plain `pm.Model` with one observation for each row, held in `pm.Data`."""
        spec, model = self._prepared.spec, self._prepared.model
        if not model.has_all_rows:
            raise NoAnswerError(
                f"{spec.place('data')}: the rows are streamed, and PyMC needs them in memory. Set "
                "`stream: false` under `data`."
            )
        with quiet():
            from workbench.inference.pymc_engine.plain import to_pymc

            return to_pymc(model)

    def fit(self, method: str = "nuts", **options: Any) -> Fit:
        """Fit by one method, and check the fit.

        Args:
            method: Any name that a spec's `methods` may hold.
            **options: That method's options. They add to those that the spec gives it.
        """
        spec = self._prepared.spec
        written = spec.methods[method].model_dump() if method in list(spec.written_methods) else {}
        methods = {method: parse_options(method, written | options)}
        analysis = analyse(spec, self._prepared.model, methods=methods)
        if error := analysis.fits[method].error:
            raise NoAnswerError(f"{method}: {error}")
        return Fit(record_of(analysis, run_guard(analysis)), method)

    def __repr__(self) -> str:
        model = self._prepared.model
        return f"<Model {model.family_name}: {model.encoding.formula}, {model.row_count:,} rows>"


def load(spec: SpecSource, *, data: object = None, seed: int | None = None) -> Model:
    """Read a spec and its data, and resolve the model.

    Args:
        spec: The path of a YAML, TOML or JSON file, or a dict.
        data: A path, a pandas or Polars frame or a dict of columns, in place of the spec's data.
        seed: In place of the spec's seed.
    """
    return Model(prepare(load_spec(spec, seed=seed), data))
