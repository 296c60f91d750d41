"""A model and a file to time it on."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks import simulated


@dataclass(frozen=True)
class Job:
    label: str
    family: str
    formula: str
    path: str

    @classmethod
    def saved(
        cls, label: str, family: str, formula: str | None, frame: pd.DataFrame, folder: Path
    ) -> "Job":
        """With no formula, y is regressed on every other column."""
        formula = formula or f"y ~ {' + '.join(frame.columns.drop('y'))}"
        return cls(label, family, formula, simulated.write_csv(frame, folder / "simulated.csv"))

    @property
    def spec(self) -> dict[str, str]:
        """A family with trials takes them from the column `trials`."""
        trials = {"trials": "trials"} if self.family in ("binomial", "betabinomial") else {}
        return {"family": self.family, "formula": self.formula, "data": self.path, **trials}
