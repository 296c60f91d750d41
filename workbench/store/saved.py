"""The files of a saved run, and reading them back."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.analyses.comparison.surrogate import surrogate_of
from workbench.arrays import random_stream
from workbench.errors import WorkbenchError
from workbench.fits.estimates import Posterior
from workbench.store import format_1
from workbench.store.codec import Arrays
from workbench.store.folder import digest, reading
from workbench.store.record import FORMAT, Record, Run, StudyRun
from workbench.store.results import results_text
from workbench.store.schema import RUN

RESULTS, RECORD, ARRAYS = "results.json", "record/run.json", "record/arrays.npz"
_MOST_SAVED_CELLS = 1_000_000  # of the design; past it, a run keeps a seeded sample of its rows


def record_files(record: Record) -> dict[str, bytes]:
    record = replace(record, format=FORMAT)
    files = {RESULTS: results_text(record).encode()}
    if isinstance(record, Run):
        from workbench.store.netcdf import netcdf_bytes

        most = _MOST_SAVED_CELLS // record.model.rows.width
        rows = record.model.rows.sample(most, random_stream(record.seed, "saved rows"))
        if record.best and len(rows) < record.model.row_count and record.surrogate is None:
            fit = record.fits[record.best]
            surrogate = surrogate_of(record.model, record.reference, fit, record.seed)
            record = replace(record, surrogate=surrogate)
        record = replace(record, model=replace(record.model, rows=rows))
        for name, fit in record.fits.items():
            if isinstance(fit.estimate, Posterior):
                files[f"draws/{name}.nc"] = netcdf_bytes(record.model, fit.estimate, record.seed)
    arrays: Arrays = {}
    encoded, buffer = RUN.write(record, arrays), io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    files[ARRAYS] = buffer.getvalue()
    checksums = {"record": digest(_compact(encoded)), "arrays": digest(files[ARRAYS])}
    files[RECORD] = _compact({"format": FORMAT, "sha256": checksums, "record": encoded})
    return files


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def is_saved_run(path: Path) -> bool:
    return (path / RECORD).exists() or (path / RESULTS).exists()


def load_record(folder: Path) -> Record:
    with reading(folder):
        if not is_saved_run(folder):
            raise WorkbenchError(
                f"{folder} is not a saved run. Give the folder that `workbench run` wrote, such "
                "as reports/NAME."
            )
        try:
            return _read(folder)
        except FileNotFoundError as error:
            problem = f"{Path(error.filename).relative_to(folder)} is missing"
        except (
            OSError,
            ValueError,
            KeyError,
            AttributeError,
            TypeError,
            RecursionError,
            zipfile.BadZipFile,
        ) as error:
            problem = str(error) if type(error) is ValueError else f"{RECORD} cannot be read"
    raise WorkbenchError(
        f"{folder}: the saved run is damaged ({problem}). Copy the whole folder again, or rerun "
        "its spec."
    )


def _read(folder: Path) -> Record:
    saved = json.loads((folder / RECORD).read_bytes())
    if saved["format"] > FORMAT:
        raise WorkbenchError(
            f"{folder} was saved in format {saved['format']}, and this workbench reads up to "
            f"format {FORMAT}. Upgrade bayes-workbench."
        )
    packed = (folder / ARRAYS).read_bytes()
    for name, key, contents in (
        (RECORD, "record", _compact(saved["record"])),
        (ARRAYS, "arrays", packed),
    ):
        if digest(contents) != saved["sha256"][key]:
            raise ValueError(f"{name} does not match its checksum")
    with np.load(io.BytesIO(packed), allow_pickle=False) as archive:
        arrays = dict(archive)
    encoded = format_1.migrate(saved["record"], arrays) if saved["format"] == 1 else saved["record"]
    record = RUN.read(encoded, arrays)
    if not isinstance(record, Run | StudyRun):
        raise ValueError(f"{RECORD} holds no run")
    return replace(record, format=saved["format"])
