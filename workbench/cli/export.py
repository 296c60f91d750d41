"""Predictions as CSV, beside the rows that they are for."""

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.data.sources import find_sources
from workbench.errors import WorkbenchError
from workbench.report.spreadsheet import inert
from workbench.store.folder import require_writable

if TYPE_CHECKING:
    from workbench.api.prediction import Prediction


def require_free(out: Path, new_file: str) -> None:
    """Even a file that the workbench wrote is never replaced while it is the input."""
    if out.exists() and new_file != "-":
        inputs = (source.path for source in find_sources(new_file, Path()))
        if any(path and path.samefile(out) for path in inputs):
            raise WorkbenchError(
                f"{out} holds the new rows, and will not be overwritten. Choose another place "
                "with --out."
            )
    require_writable(out.parent, [out.name])


def csv_text(prediction: "Prediction") -> str:
    import pandas as pd

    given, predicted = prediction.new.to_frame(), prediction.to_frame()
    taken, names = set(predicted.columns), []
    for name in given.columns:
        while name in taken:
            name = f"input_{name}"
        taken.add(name)
        names.append(inert(name))
    given.columns = names
    for frame in (given, predicted):
        for name in frame.select_dtypes(
            exclude=["number", "bool"] if frame is predicted else "number"
        ):
            frame[name] = frame[name].map(inert)
    # With this line ending, a cell that holds either kind of line break is quoted.
    return pd.concat([given, predicted], axis=1).to_csv(index=False, lineterminator="\r\n")
