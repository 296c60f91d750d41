"""The variables of a group term, each with its written or default prior."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.arrays import Array
from workbench.data.grouping import EffectTarget, Grouping
from workbench.model.family import exponential_with_mean
from workbench.model.terms.group import Group
from workbench.model.variables import Parameter, Variable
from workbench.priors.prior import Lkj, Prior

GROUP_SD, GROUP_COR = "group_sd", "group_cor"
_DEFAULT_LKJ = Lkj(2.0)
_STANDARD_NORMAL = Prior("Normal", {"mu": 0.0, "sigma": 1.0})
# In a column's sds. With its zero further out, the effects there must be large and almost
# perfectly correlated, which the standard defaults rule out.
_FAR_ORIGIN = 3.0


def sd_keys(grouping: Grouping, column: int, *, is_shared: bool = False) -> list[str]:
    """Those that can give an sd its prior, its own first. Categories share the plain ones."""
    name, prefix = grouping.entry_name((column, column)), grouping.column_targets[column].prefix
    return [name, prefix + GROUP_SD, *[name.replace(prefix, "", 1), GROUP_SD] * is_shared]


def prior_keys(grouping: Grouping, *, is_shared: bool = False) -> list[str]:
    each = (sd_keys(grouping, i, is_shared=is_shared) for i in range(len(grouping.columns)))
    return [*(key for keys in each for key in keys), *[GROUP_COR] * (max(grouping.blocks) > 1)]


def group_term(
    grouping: Grouping,
    design: Array,
    written: Sequence[Prior | None],
    written_lkj: Lkj | None,
    spread: Callable[[EffectTarget], float],
) -> Group:
    """`design` and `written` are by column, and `spread` gives a predictor's on its own scale."""
    means, sds = design.mean(axis=0), design.std(axis=0, ddof=min(1, len(design) - 1))
    is_constant = np.ptp(design, axis=0) == 0
    units = np.where(is_constant, np.where(means == 0, 1, np.abs(means)), sds)
    centres, parameters = np.zeros(len(units)), []
    for target, encoding in dict(reversed(grouping.parts)).items():  # each predictor's first term
        first = grouping.block_of(grouping.columns_of(target.parameter).start)
        if encoding.has_intercept and written_lkj is None and written[first[0]] is None:
            centres[first] = (means * (np.abs(means) > _FAR_ORIGIN * units))[first]
    for i, j in grouping.entries:
        name = grouping.entry_name((i, j))
        if i == j:
            block, target = grouping.block_of(i), grouping.column_targets[i]
            prior = written[i] or exponential_with_mean(spread(target) / float(units[i]))
            name += " at the means" if i == block[0] and centres[block].any() else ""
            parameters.append(Parameter(name, prior, is_default=written[i] is None))
        else:
            prior = vine_prior(written_lkj or _DEFAULT_LKJ, grouping, i, j)
            parameters.append(Parameter(f"vine_{name}", prior, is_default=written_lkj is None))
    scales = (Variable.scalar(parameter, "group_scale") for parameter in parameters)
    variables = (*scales, latent_of(grouping))
    return Group(f"({grouping.name})", variables, grouping, centres if centres.any() else None)


def vine_prior(lkj: Lkj, grouping: Grouping, i: int, j: int) -> Prior:
    shape = lkj.eta + (grouping.block_of(i).stop - 2 - j) / 2
    return Prior("Beta", {"alpha": shape, "beta": shape})


def latent_of(grouping: Grouping) -> Variable:
    name = f"z({grouping.name})"
    labels = (f"{name}[{level}, {c}]" for level in grouping.levels for c in grouping.columns)
    dims = {grouping.name: grouping.levels, f"{grouping.name}_term": grouping.columns}
    return Variable(name, tuple(Parameter(n, _STANDARD_NORMAL) for n in labels), "latent", dims)


def lkj_of(term: Group) -> dict[str, Lkj]:
    """For each variable of the vine, the prior that it helps to make."""
    return {
        variable.name: Lkj(prior.arguments["alpha"] - (term.grouping.block_of(i).stop - 2 - j) / 2)
        for (i, j), variable in term.vine.items()
        if (prior := variable.parameters[0].prior)
    }


def described_group_priors(term: Group) -> dict[str, str]:
    """Under the reported names, with each vine as the LKJ prior that it makes."""
    described, lkj = {}, lkj_of(term)
    for variable, (_, j) in zip(term.variables, term.grouping.entries, strict=False):
        text = str(lkj.get(variable.name, variable.parameters[0].prior))
        text += " at the predictors' means" * term.is_centred(j)
        described[term.reported_names[variable.name]] = text
    return described
