"""One method's answer, as users see it."""

import warnings
from dataclasses import asdict
from numbers import Integral
from typing import TYPE_CHECKING, Any

from workbench.errors import NoAnswerError, WorkbenchError
from workbench.fits.estimates import Estimate
from workbench.quiet import quiet
from workbench.store.record import Record, Run

if TYPE_CHECKING:
    import pandas as pd
    import xarray


def run_of(record: Record, purpose: str) -> Run:
    """`purpose` completes "it cannot"."""
    if isinstance(record, Run):
        return record
    if record.fits:
        raise WorkbenchError(
            f"{record.name} is an audit, which knows only the parameters, so it cannot {purpose}. "
            "Use a fit's to_datatree() with PyMC and ArviZ."
        )
    raise WorkbenchError(
        f"{record.name} is not one model's run, so it cannot {purpose}. Run a single spec "
        "without `by`, and use that."
    )


def best_method(record: Record, purpose: str) -> str:
    record = run_of(record, purpose)
    if record.best is None:
        raise NoAnswerError(f"{record.name}: no method gave an answer, so it cannot {purpose}.")
    return record.best


class Fit:
    """One method's answer and the verdict on it. Get one from `Result.fits` or `Model.fit`."""

    def __init__(self, run: Record, method: str) -> None:
        self._run, self._fit = run, run.fits[method]

    @property
    def method(self) -> str:
        return self._fit.method

    @property
    def verdict(self) -> str:
        """`pass`, `warn`, `fail` or `unchecked`."""
        return self._fit.verdict

    @property
    def checks(self) -> list[dict[str, Any]]:
        """Each check's name, verdict, value, threshold and message."""
        return [asdict(check) for check in self._fit.checks]

    def _estimate(self) -> Estimate:
        if self._fit.estimate is None:
            raise NoAnswerError(f"{self.method}: {self._fit.error}")
        return self._fit.estimate

    def summary(self) -> "pd.DataFrame":
        """One row for each parameter, with the columns of results.json."""
        import pandas as pd

        self._estimate()
        return pd.DataFrame.from_dict(self._fit.parameters, orient="index").rename_axis("parameter")

    def group_effects(self) -> "pd.DataFrame":
        """Each level's departure from the common coefficients, indexed by group, term and level."""
        import pandas as pd

        self._estimate()
        model = run_of(self._run, "give group effects").model
        if not model.groups:
            raise WorkbenchError(
                f"{self._run.name} has no group effects. Add a term such as (1 | g) to the formula."
            )
        frames = []
        for term in model.groups:
            numbers = self._fit.group_effects[term.factor_name].T
            keys = ["mean", "sd", "lower", "upper"] if numbers.shape[-1] > 1 else ["estimate"]
            labels = [[term.factor_name], term.columns, term.levels]
            index = pd.MultiIndex.from_product(labels, names=["group", "term", "level"])
            frames.append(pd.DataFrame(numbers.reshape(len(index), -1), index, keys))
        return (
            pd.concat(frames)
            .assign(verdict=self.verdict)
            .sort_index(level=[0, 1], sort_remaining=False)
        )

    def to_datatree(self, *, draws: int | None = None) -> "xarray.DataTree":
        """The fit in ArviZ's groups, under the names of `Model.to_pymc`.

        Args:
            draws: Keep at most this many evenly spaced draws of each chain. Past 200 million rows
                times draws, the groups with a value for each are left out, with a warning.
        """
        if draws is not None and (
            isinstance(draws, bool) or not isinstance(draws, Integral) or draws < 1
        ):
            raise WorkbenchError(f"draws: expected a whole number, 1 or more, but found {draws!r}.")
        with quiet():
            from workbench.store.datatree import to_datatree, variables_datatree

            if not isinstance(self._run, Run):
                return variables_datatree(self._run.variables, self._estimate(), draws)
            tree, warning = to_datatree(self._run.model, self._estimate(), self._run.seed, draws)
        if warning:
            warnings.warn(warning, stacklevel=2)
        return tree

    def predict(
        self,
        new: object,
        *,
        draws: int = 0,
        kind: str = "response",
        groups: str = "known",
        times: object = (),
    ) -> "pd.DataFrame":
        """Predict the response for each new row.

        Args:
            new: A path, a pandas or Polars frame, or a dict of columns.
            draws: How many columns of predictive draws to add.
            kind: `response` for a new response, noise included, or `mean` for its expected value.
            groups: With group terms: `known` for each level's own effects, where it was fitted;
                `new` for new groups in every row; or `population` for no group effects.
            times: For each of these numbers, add the chance that the response is above it.
        """
        from workbench.api.prediction import predict

        self._estimate()
        return predict(run_of(self._run, "predict"), self.method, new, draws, kind, groups, times)

    def ask(self, question: str) -> dict[str, Any]:
        """Answer a question such as `p > 0.5` or `x1 - x2`, with the keys of results.json."""
        from workbench.analyses.questions.answers import Question, answer
        from workbench.report.sections.questions import reply_results

        self._estimate()
        run = run_of(self._run, "answer questions")
        with quiet():
            parsed = Question.parse(question, run.model, "question")
            return reply_results(answer(parsed, run.model, self._fit, run.interval, run.seed))

    def __repr__(self) -> str:
        body = self._fit.error or self.summary().to_string()
        problems = [check.message for check in self._fit.checks if check.verdict != "pass"]
        return "\n".join([f"{self.method}: {self.verdict}", body, *problems])

    def _repr_html_(self) -> str:
        from workbench.report.notebook import fit_html

        return fit_html(self._fit, self._run.interval)
