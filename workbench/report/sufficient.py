"""The sufficient statistics that an `mle` fit keeps, as tables."""

from typing import Any

from workbench.exhibits import ReportTable
from workbench.model.model import Model

_MEANINGS = {
    "n": "Rows",
    "successes": "Successes",
    "failures": "Failures",
    "events": "Events",
    "exposure": "Exposure",
    "mean": "Mean",
    "scatter": "Scatter (the sum of squares about the mean)",
}
_CAPTION = "Sufficient statistics: all that the likelihood needs from the data"


def sufficient_table(model: Model, statistics: dict[str, Any] | None) -> ReportTable | None:
    """None where there are none, or the fit left them out for their size."""
    if not statistics or statistics.keys() == {"n"}:
        return None
    responses = model.encoding.responses
    if "r_factor" in statistics:
        names = (*model.encoding.columns, *responses)
        rows = tuple(
            (names[i], *(None if j < i else value for j, value in enumerate(row)))
            for i, row in enumerate(statistics["r_factor"])
        )
        caption = f"{_CAPTION}. They are the count, {statistics['n']:,}, and the QR factor of [X y]"
        return ReportTable(caption, ("", *names), rows)
    if model.family.multivariate:
        scatter = zip(responses, statistics["scatter"], strict=True)
        rows = (("Mean", *statistics["mean"]), *((f"Scatter with {n}", *row) for n, row in scatter))
        return ReportTable(
            f"{_CAPTION}, with the count, {statistics['n']:,}", ("", *responses), rows
        )
    return ReportTable(
        _CAPTION, ("", "Value"), tuple((_MEANINGS[k], v) for k, v in statistics.items())
    )
