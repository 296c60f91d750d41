"""Seeded splits of the rows, and scale() and center() as the training part alone would set them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from workbench.arrays import Array
from workbench.data.encoding import Encoding
from workbench.data.evaluation import needs_basis
from workbench.spec.expressions import Expression
from workbench.spec.factors import is_call, parse_factor

HELD_OUT_PARTS = 5  # one part in five is the held-out 20%
_CONSTANT_BELOW = 1e-10  # the sd in the training rows of a column whose sd in all the rows is 1


def fold_numbers(response: Array, folds: int, rng: np.random.Generator, *, stratify: bool) -> Array:
    """The fold that holds each row out. There must be at least as many rows as folds."""
    from sklearn.model_selection import KFold, StratifiedKFold

    # scikit-learn will not stratify where every class has fewer rows than there are folds.
    stratify = stratify and int(np.unique(response, return_counts=True)[1].max()) >= folds
    splitter = (StratifiedKFold if stratify else KFold)(
        folds, shuffle=True, random_state=int(rng.integers(2**32))
    )
    numbers = np.empty(len(response), int)
    for number, (_, held_out) in enumerate(splitter.split(response, response)):
        numbers[held_out] = number
    return numbers


@dataclass(frozen=True)
class Standardised:
    """The columns of a design that are a whole term scale(...) or center(...).

    Learning these from other rows only shifts and stretches them, which is far cheaper than
    encoding the rows again.
    """

    centred: Array  # a mask that includes the scaled columns
    scaled: Array
    is_everything: bool  # the formula learns nothing else from the rows

    @classmethod
    def of(cls, encoding: Encoding) -> "Standardised":
        centred, scaled = np.zeros((2, len(encoding.columns)), bool)
        column = int(encoding.has_intercept)
        others = [parse_factor(source) for source in encoding.response_sources]
        for block in encoding.blocks:
            first, *rest = factors = [parse_factor(factor.source) for factor in block]
            is_whole = encoding.has_intercept and not rest and is_call(first, "scale", "center")
            if is_whole and not _learns(first.parts[0]):
                centred[column], scaled[column] = True, first.value == "scale"
            else:
                others += factors
            column += prod(factor.width for factor in block)
        return cls(centred, scaled, not any(map(_learns, others)))

    def relearned(self, training: Array, held_out: Array, count: int) -> tuple[Array, Array]:
        """Both designs, with the centres and scales of the `count` training rows.

        Either may be any matrix with its rows' cross-products, such as their R factor.
        """
        if not self.centred.any():
            return training, held_out
        ones = training[:, 0]
        shift = np.where(self.centred, ones @ training / count, 0.0)
        training = training - np.outer(ones, shift)
        sds = np.linalg.norm(training, axis=0) / np.sqrt(max(count - 1, 1))
        # The training rows say nothing of a column that is constant in them, so it drops out.
        sds = np.where(self.scaled, np.where(sds > _CONSTANT_BELOW, sds, np.inf), 1.0)
        return training / sds, (held_out - np.outer(held_out[:, 0], shift)) / sds


def _learns(expression: Expression) -> bool:
    return any(map(needs_basis, expression.walk()))
