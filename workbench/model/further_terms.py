"""What a formula holds besides the mean's columns: offsets, and other parameters' formulas."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from workbench.data.dataset import Dataset
from workbench.data.encoding import Encoding, learn_encoding, references_for
from workbench.model.centred_prior import baselines
from workbench.model.model import Model
from workbench.model.spreads import Spreads
from workbench.model.terms.offset import Offset
from workbench.priors.prior import CoefficientPrior
from workbench.spec.formula import Formula


def learn_offsets(dataset: Dataset, formula: Formula, prefix: str = "") -> tuple[Offset, ...]:
    found = []
    for offset in formula.offsets:
        alone = Formula(formula.text, formula.place, (), ((offset,),), has_intercept=False)
        inputs = learn_encoding(replace(dataset, formula=alone)).inputs
        found.append(Offset(f"{prefix}offset({offset.parts[0]})", (), offset.source, inputs))
    return tuple(found)


def learn_auxiliary_encodings(dataset: Dataset, levels: Mapping[str, str]) -> dict[str, Encoding]:
    return {
        name: learn_encoding(
            replace(dataset, formula=f), reference_levels=references_for(f, levels)
        )
        for name, f in dataset.formula.auxiliary.items()
    }


def with_default_level_moved(model: Model, spreads: Spreads, shift: float) -> Model:
    """So that a default prior stays on the whole predictor, when an offset is part of that."""
    variable, levels = model.variables[0], baselines(model.encoding, spreads)
    if isinstance(joint := variable.joint_prior, CoefficientPrior):
        mean = joint.mean + shift * np.isin(range(len(joint.mean)), levels)
        return model.with_variables([replace(variable, joint_prior=replace(joint, mean=mean))])
    parameters = list(variable.parameters)
    for j in levels:
        if parameters[j].is_default and (prior := parameters[j].prior):
            moved = prior.arguments | {"mu": prior.arguments["mu"] + shift}
            parameters[j] = replace(parameters[j], prior=replace(prior, arguments=moved))
    return model.with_variables([replace(variable, parameters=tuple(parameters))])
