"""Group terms that the rows cannot tell from the rest of the model."""

from collections.abc import Callable

from workbench.errors import WorkbenchError
from workbench.model.model import Model
from workbench.model.variables import Variable


def check_groups(model: Model, place: Callable[..., str]) -> tuple[str, ...]:
    """Refuse what has no answer, and return warnings of the rest."""
    has_noise = isinstance(model.auxiliary.get("sigma"), Variable)
    for term in model.groups:
        name, levels = term.factor_name, term.levels
        if len(levels) < 2:
            raise WorkbenchError(
                f"{place('formula')}: {name!r} has only one level, {levels[0]!r}, in the rows "
                "used, so there is no variation between groups to learn. Remove its term."
            )
        if has_noise and len(levels) == model.row_count:
            raise WorkbenchError(
                f"{place('formula')}: {name!r} has a level for every row, so its effects cannot be "
                "told from the noise. Remove its term or, if each row's error is known, give that "
                "column as `se`."
            )
    return ()
