"""Which of a model's priors have seen the data."""

from workbench.model.family import ResponseScale
from workbench.model.model import Model

_TWO_SCALES = ResponseScale(0.0, 1.0), ResponseScale(1.0, 2.0)


def data_scaled_priors(model: Model) -> list[str]:
    """The parameters whose default priors take their centre or scale from the data."""
    family, (one, other) = model.family, _TWO_SCALES
    defaults = {auxiliary.name: auxiliary.default for auxiliary in family.auxiliary}
    if model.direct:
        defaults[family.direct_name] = family.direct_default
    fixed = [(name, rule(one)) for name, rule in defaults.items() if rule(one) == rule(other)]
    return [p.name for p in model.parameters if p.is_default and (p.name, p.prior) not in fixed]
