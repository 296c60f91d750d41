"""A resolved model in words, for `workbench check`."""

from workbench.analyses.parameters import reported_parameters
from workbench.api import catalogue
from workbench.api.preparation import prepare
from workbench.formatting import shortened
from workbench.model.build import load_dataset
from workbench.priors.prior import Penalty
from workbench.spec.schema import Spec
from workbench.verify.methods import require_suitable


def describe(spec: Spec, data: object) -> tuple[list[str], tuple[str, ...]]:
    """The lines to print, and any warnings."""
    # Choosing a strength would mean fitting, so a placeholder stands in for each `auto`.
    auto = {k: p for k, p in spec.priors.items() if isinstance(p, Penalty) and p.strength is None}
    priors = spec.priors | {key: Penalty(penalty.kind, 1.0) for key, penalty in auto.items()}
    model = prepare(spec.model_copy(update={"by": None, "priors": priors}), data).model
    require_suitable(model, spec.methods, spec.place)
    catalogue.require_suitable(spec, model)

    link = "" if model.direct else f", {model.mean.link.name} link"
    lines = [
        f"{spec.name} is valid.",
        f"family:   {model.family_name}{link}",
        f"formula:  {model.encoding.formula}",
        f"data:     {model.data.origin}",
        f"rows:     {model.row_count:,} used, {model.data.dropped:,} dropped",
        *(f"          {key}: {value}" for key, value in model.data.detected.items()),
        *(f"          {note}" for note in (*model.data.notes, *model.encoding.notes)),
        *(f"levels:   {len(term.levels):,} of {term.factor_name}" for term in model.groups),
        f"methods:  {', '.join(spec.methods)}",
    ]
    if spec.by:
        groups = len(load_dataset(spec, data).labels(spec.by).levels)
        lines.append(f"groups:   {groups:,}, by {spec.by}; the priors below are for all the rows")
    lines.append("priors:")
    parameters = reported_parameters(model)
    for name, prior in model.described_priors().items():
        parameter = parameters.get(name, model.parameters[0])
        if name in model.known:
            lines.append(f"  {name} = {prior}  (known)")
        elif auto and parameter.penalty and parameter.penalty.strength == 1:
            lines.append(f"  {name} ~ {parameter.penalty.kind}(auto)")
        elif parameter.is_default:
            lines.append(f"  {name} ~ {shortened(prior)}  (default)")
        else:
            lines.append(f"  {name} ~ {prior}")
    return lines, (*model.data.warnings, *model.warnings)
