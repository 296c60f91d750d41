"""Whether a spec's keys and formula suit its family. None of this needs the data."""

import re

from workbench.errors import WorkbenchError
from workbench.formatting import listed
from workbench.model.family import Family
from workbench.model.links import Link
from workbench.spec.formula import Formula
from workbench.spec.schema import Spec

_SIZE_KEYS = ("trials", "exposure")


def chosen_link(spec: Spec, family: Family) -> Link:
    links = {link.name: link for link in (family.link, *family.other_links)}
    if family.direct_is_linked:
        links["identity"] = family.link  # on the mean of log y
    if family.categories and not family.ordered:
        links["softmax"] = family.link
    if spec.link is None or spec.link in links:
        return links[spec.link or family.link.name]
    raise WorkbenchError(
        f"{spec.place('link')}: the {family.name} family takes the link {' or '.join(links)}, not "
        f"{spec.link!r}. Whatever the link, `effects` gives differences and ratios of means."
    )


def require_consistent(spec: Spec, family: Family, formula: Formula) -> None:
    _require_size_key(spec, family)
    _require_parameters(spec, family, formula)
    _require_counting(spec, family)
    _require_categories(spec, family, formula)
    if spec.prior_from and (
        formula.offsets or formula.auxiliary or chosen_link(spec, family) is not family.link
    ):
        raise WorkbenchError(
            f"{spec.place('prior_from')}: only a plain conjugate model can be updated, and this "
            "one has more parts. Remove `prior_from`, and fit all the rows at once."
        )
    if len(formula.responses) > 1 and not family.multivariate:
        raise WorkbenchError(
            f"{spec.place('formula')}: {spec.formula!r} has several responses. Use "
            "`family: multivariate_gaussian`, or write I(a + b) to model their sum."
        )
    if (formula.groups or formula.offsets) and family.multivariate:
        raise WorkbenchError(
            f"{spec.place('formula')}: a multivariate Gaussian takes no group terms or offsets. "
            "Fit each response with `family: gaussian`."
        )
    if spec.se and not family.normal:
        raise WorkbenchError(
            f"{spec.place('se')}: `se` is for `family: gaussian`, not {family.name}. Remove it."
        )
    if spec.success is not None and not family.binary:
        raise WorkbenchError(
            f"{spec.place('success')}: `success: {spec.success}` is for `family: bernoulli`, "
            f"not {family.name}. Remove it."
        )


def _require_counting(spec: Spec, family: Family) -> None:
    if spec.censored and not family.censorable:
        raise WorkbenchError(
            f"{spec.place('censored')}: `censored` is for a continuous response, such as a "
            f"weibull or gaussian one, not {family.name}. For counts that end in a class such as "
            "“5 or more”, use `family: cumulative`."
        )
    if spec.weights and family.multivariate:
        raise WorkbenchError(
            f"{spec.place('weights')}: a multivariate Gaussian takes no weights. Repeat the rows."
        )
    given = {"`weights`": spec.weights, "`censored`": spec.censored, family.name: family.categories}
    fixes = {"by": f"Put {spec.by} in the formula", "prior_from": "Fit all the rows at once"}
    for what in filter(given.get, given):
        for key in (key for key in fixes if getattr(spec, key)):
            raise WorkbenchError(
                f"{spec.place(key)}: `{key}` does not combine with {what}. {fixes[key]} instead."
            )


def _require_categories(spec: Spec, family: Family, formula: Formula) -> None:
    place, response = spec.place("formula"), formula.responses[0]
    if not family.categories:
        if spec.levels:
            raise WorkbenchError(
                f"{spec.place('levels')}: `levels` is for `family: cumulative` or `categorical`, "
                f"not {family.name}. For a predictor's levels, use `reference_levels`."
            )
    elif response.kind != "name":
        raise WorkbenchError(
            f"{place}: the response {response} is not a plain column, as categories must be. Name "
            "the column by itself, and give any order as `levels`."
        )
    elif family.ordered and not formula.has_intercept:
        raise WorkbenchError(
            f"{place}: the cutpoints already take the intercept's place. Remove the 0 or -1."
        )
    elif not family.ordered and formula.offsets:
        raise WorkbenchError(
            f"{place}: an offset adds to one predictor, and the categorical family has one for "
            "each category. Use the column as a predictor, or `family: cumulative` if the "
            "categories have an order."
        )


def _require_parameters(spec: Spec, family: Family, formula: Formula) -> None:
    own = [aux.name for aux in family.auxiliary]
    for name in formula.auxiliary:
        if name not in own:
            fix = (
                f"Put the response's formula first, and then any for {listed(own)}."
                if own
                else "Remove it."
            )
            raise WorkbenchError(
                f"{spec.place('formula')}: there is a formula for {name}, but the {family.name} "
                f"family has no such parameter. {fix}"
            )
        if name == "sigma" and spec.se:
            raise WorkbenchError(
                f"{spec.place('se')}: with `se: {spec.se}` there is no sigma. Remove it, or the "
                "formula for sigma."
            )


def _require_size_key(spec: Spec, family: Family) -> None:
    for key in _SIZE_KEYS:
        if getattr(spec, key) and key != family.size_key:
            raise WorkbenchError(
                f"{spec.place(key)}: the {family.name} family takes no `{key}`. Remove it, or "
                "use binomial with `trials`, or poisson with `exposure`."
            )
    if (column := spec.exposure) and column.isdecimal() and len(column) < 4:
        raise WorkbenchError(
            f"{spec.place(str(family.size_key))}: {column} is a number, but `{family.size_key}` "
            f"names a column. Add a column that holds {column} in every row, and name that."
        )
    if spec.trials and re.fullmatch(r"0+|-\d+|-?\d*\.\d+", spec.trials):
        raise WorkbenchError(
            f"{spec.place('trials')}: {spec.trials} is no number of trials. Give a whole number "
            "above 0, or the name of a column."
        )
    if family.needs_size and not spec.trials:
        raise WorkbenchError(
            f"{spec.place('family')}: the {family.name} family needs `{family.size_key}: COLUMN`. "
            "For one yes or no in each row, use `family: bernoulli`."
        )
