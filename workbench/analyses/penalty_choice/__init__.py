"""Choose the strength of `Ridge(auto)` or `Lasso(auto)` from the data."""

from workbench.analyses.penalty_choice.choice import choose

__all__ = ["choose"]
