"""The variables of a group term, each with its written or default prior."""

from collections.abc import Callable

import numpy as np

from workbench.arrays import Array
from workbench.data.grouping import Grouping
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


def prior_keys(grouping: Grouping) -> list[str]:
    sds = [grouping.entry_name((i, i)) for i in range(len(grouping.columns))]
    return [GROUP_SD, *sds, *[GROUP_COR] * (max(grouping.blocks) > 1)]


def group_term(
    grouping: Grouping,
    design: Array,
    written_sd: Callable[[str], Prior | None],
    written_lkj: Lkj | None,
    spread: Callable[[], float],
) -> Group:
    """`design` holds the varying columns, and `spread` gives the response's on the link's scale."""
    means, sds = design.mean(axis=0), design.std(axis=0, ddof=min(1, len(design) - 1))
    is_constant = np.ptp(design, axis=0) == 0
    units = np.where(is_constant, np.where(means == 0, 1, np.abs(means)), sds)
    written = [written_sd(grouping.entry_name((i, i))) for i in range(len(units))]
    first = grouping.spans[0]
    is_far = (np.abs(means) > _FAR_ORIGIN * units) & np.isin(np.arange(len(units)), first)
    is_free = written_lkj is None and written[0] is None
    is_centred = is_free and grouping.encodings[0].has_intercept and is_far.any()
    parameters = []
    for i, j in grouping.entries:
        name = grouping.entry_name((i, j))
        if i == j:
            prior = written[i] or exponential_with_mean(spread() / float(units[i]))
            name += " at the means" if is_centred and i == 0 else ""
            parameters.append(Parameter(name, prior, is_default=written[i] is None))
        else:
            prior = vine_prior(written_lkj or _DEFAULT_LKJ, grouping, i, j)
            parameters.append(Parameter(f"vine_{name}", prior, is_default=written_lkj is None))
    scales = (Variable.scalar(parameter, "group_scale") for parameter in parameters)
    centres = means * is_far if is_centred else None
    return Group(f"({grouping.name})", (*scales, latent_of(grouping)), grouping, centres)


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
        is_moved = term.centres is not None and j == 0
        described[term.reported_names[variable.name]] = (
            text + " at the predictors' means" * is_moved
        )
    return described
