"""A finished run, as users see it."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.api import output
from workbench.api.fit import Fit, best_method, run_of
from workbench.errors import WorkbenchError
from workbench.exhibits import value_of
from workbench.quiet import quiet
from workbench.store.record import Record, Run
from workbench.store.results import results_of
from workbench.store.saved import load_record

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

type PathLike = str | os.PathLike[str]


class Result:
    """What `run`, `compare`, `audit` and `load_run` return."""

    def __init__(self, record: Record) -> None:
        self._record = record

    @property
    def fits(self) -> dict[str, Fit]:
        """By method. Empty for groups and comparisons, whose numbers are in `to_dict()`."""
        return {name: Fit(self._record, name) for name in self._record.fits}

    @property
    def best(self) -> Fit:
        """The fit that the report, the effects and the predictions come from."""
        return self.fits[self._record.best or best_method(self._record, "give a best fit")]

    @property
    def warnings(self) -> list[str]:
        return list(self._record.warnings)

    def to_dict(self) -> dict[str, Any]:
        """The contents of results.json."""
        return results_of(self._record)

    def summary(self) -> "pd.DataFrame":
        """Every method's numbers with its verdict; for groups or a comparison, the main table."""
        import pandas as pd

        if isinstance(self._record, Run) or self._record.fits:
            rows = [
                {"method": name, "parameter": parameter, "verdict": fit.verdict} | numbers
                for name, fit in self._record.fits.items()
                for parameter, numbers in fit.parameters.items()
            ]
            return pd.DataFrame(rows).set_index(["method", "parameter"]) if rows else pd.DataFrame()
        table = self._record.study.table
        if table is None:
            return pd.DataFrame()
        return pd.DataFrame([map(value_of, row) for row in table.rows], columns=list(table.header))

    def predict(
        self,
        new: object,
        *,
        draws: int = 0,
        kind: str = "response",
        groups: str = "known",
        times: object = (),
    ) -> "pd.DataFrame":
        """Predict with the exact fit, else the most trustworthy one.

        Args:
            new: A path, a pandas or Polars frame, or a dict of columns.
            draws: How many columns of predictive draws to add.
            kind: `response` for a new response, noise included, or `mean` for its expected value.
            groups: With group terms: `known` for each level's own effects, where it was fitted;
                `new` for new groups in every row; or `population` for no group effects.
            times: For each of these numbers, add the chance that the response is above it.
        """
        fit = self.fits[best_method(self._record, "predict")]
        return fit.predict(new, draws=draws, kind=kind, groups=groups, times=times)

    def effects(
        self, of: object = None, *, by: str | None = None, groups: str = "known"
    ) -> "pd.DataFrame":
        """Average effects on the expected response, with the keys of results.json as columns.

        Args:
            of: A column, a dict with the keys `of`, `from`, `to`, `by` and `as`, or a list of
                them. By default, the spec's `effects`, or else every predictor.
            by: Average within each level of this column.
            groups: With group terms: `known` for the groups in the data, `new` for as many new
                ones, or `population` for no group effects.
        """
        from workbench.api.effects import effects_frame

        return effects_frame(self._record, of, by, groups)

    def plot(
        self, of: str | None = None, *, by: str | None = None, groups: str = "known"
    ) -> "Figure":
        """The expected response against one column, averaged over the rows.

        Args:
            of: The column. By default, the first of the spec's `effects`, or the first predictor.
            by: Draw a curve for each level of this column. By default, the first that `of`
                interacts with, if there is one.
            groups: As for `effects`.
        """
        from workbench.api.effects import plot

        return plot(self._record, of, by, groups)

    def group_effects(self) -> "pd.DataFrame":
        """Each level's departure from the common coefficients, by the best fit."""
        return self.fits[best_method(self._record, "give group effects")].group_effects()

    def loo(self, *, kfold: int | None = None, leave_out: str | None = None) -> "pd.Series":
        """How well the model predicts left-out rows: `elpd`, `elpd_se`, `verdict` and more.

        Args:
            kfold: Refit without each of this many folds, in place of leaving out one row.
            leave_out: A grouping factor, whose levels are then left out whole, in place of rows.
        """
        from workbench.api.comparison import loo_of

        if not isinstance(self._record, Run) and not self._record.fits:
            raise WorkbenchError(
                f"{self._record.name} is not one model's run, so it has no one score. Run a single "
                "spec without `by`; a comparison's scores are in its summary()."
            )
        return loo_of(run_of(self._record, "score rows"), kfold, leave_out)

    def figures(self) -> dict[str, "Figure"]:
        """Every figure in the report, by name."""
        with quiet():
            from workbench.report.figures import run_figures, study_figures

            record = self._record
            return run_figures(record) if isinstance(record, Run) else study_figures(record.study)

    def report(self, path: PathLike) -> Path:
        """Write the report as one self-contained HTML file.

        Args:
            path: Where to write it. Only an earlier report is ever replaced.
        """
        output.write_report(self._record, Path(path))
        return Path(path)

    def save(self, folder: PathLike, *, report: bool = True) -> Path:
        """Write the folder that the command writes, which `load_run` reads back.

        Args:
            folder: Where to write. An earlier run there is replaced.
            report: Whether to draw the report and its plots too.
        """
        for message in output.save(self._record, Path(folder), report=report):
            warnings.warn(message, stacklevel=2)
        return Path(folder)

    def __repr__(self) -> str:
        from workbench.report.answers import answer_lines

        return "\n".join([self._record.name, str(self.summary()), *answer_lines(self._record)])

    def _repr_html_(self) -> str:
        from workbench.report.notebook import run_html, study_html

        record = self._record
        return run_html(record) if isinstance(record, Run) else study_html(record.study)


def load_run(folder: PathLike) -> Result:
    """Open a saved run. It needs neither the data file nor a refit.

    Args:
        folder: One that the command or `Result.save` wrote, in this or any earlier release.
    """
    if not isinstance(folder, str | os.PathLike):
        raise WorkbenchError(f"load_run: expected the path of a saved run, but found {folder!r}.")
    with quiet():
        return Result(load_record(Path(folder)))
