"""Training and held-out error against the number of rows, for MLE, MAP and the predictive."""

from workbench.analyses.learning_curves.curves import require_suitable, study

__all__ = ["require_suitable", "study"]
