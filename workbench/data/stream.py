"""Data larger than memory: the same cleaning and encoding, applied a chunk at a time.

One pass learns the types, levels, scales and sample, and another the spreads for default priors.
The reference and the fits then make a pass each, so that their agreement checks both.
"""

from __future__ import annotations

import gc
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from workbench.arrays import random_stream
from workbench.cluster import map_tasks
from workbench.data.cells import Table
from workbench.data.cleaning.request import Request
from workbench.data.cleaning.subset import keep_rows, subset_request
from workbench.data.cleaning.survey import Survey, survey_columns
from workbench.data.dataset import (
    MOST_LISTED,
    Dataset,
    DataSummary,
    Findings,
    checksum,
    clean_rows,
    with_summary,
)
from workbench.data.encoding import MOST_COLUMNS, Encoding, build_encoding
from workbench.data.labels import sorted_levels
from workbench.data.merging import Sample, merged
from workbench.data.sources import COMPRESSED, DataFile, find_sources
from workbench.data.table import Part, Source, locate, open_source
from workbench.data.training import Training, learn_bases, summarised
from workbench.errors import WorkbenchError
from workbench.spec.data_spec import SEPARATORS, DataSpec
from workbench.spec.formula import Formula

STREAM_FROM_CELLS = 50_000_000

_GLANCE_BYTES = 2**18
_USUAL_COMPRESSION = 3


def should_stream(spec: DataSpec, folder: Path, replacement: object = None) -> bool:
    if spec.stream is not None:
        return spec.stream
    text, folder = locate(spec, folder, replacement) or ("-", folder)
    # A pipe can be read only once, so it is not opened here.
    if text == "-" or (os.path.exists(folder / text) and (folder / text).is_fifo()):  # noqa: PTH110
        return False
    return sum(_cells_in(file, spec) for file in find_sources(text, folder)) > STREAM_FROM_CELLS


def _cells_in(file: DataFile, spec: DataSpec) -> float:
    """Exact for Parquet, and for text a guess from its start."""
    if (kind := spec.format or file.format()) == "parquet":
        from workbench.data.readers.parquet import metadata

        return (about := metadata(file)).num_rows * about.num_columns
    if kind != "csv" or file.path is None:
        return 0
    with file.open() as stream:
        start = stream.read(_GLANCE_BYTES)
    cells = start.count(b"\n") + max(start.count(separator.encode()) for separator in SEPARATORS)
    if len(start) < _GLANCE_BYTES:
        return cells
    expansion = _USUAL_COMPRESSION if file.path.suffix.lower() in COMPRESSED else 1
    return cells * expansion * file.path.stat().st_size / len(start)


@dataclass(frozen=True)
class Chunks:
    """The rows that `subset` keeps, read afresh on each pass."""

    source: Source
    scheduler: str | None
    subset: Request
    request: Request

    def fold(self, work: Callable[..., Any], names: Iterable[str], merge: Any = merged) -> Any:
        """Merge, in file order, the results of `work(table, position)` on each chunk."""
        task = partial(_fold_part, work, merge, self.subset, list(names))
        return reduce(merge, map_tasks(task, enumerate(self.source), self.scheduler))

    def reduce[T](self, summarise: Callable[[Dataset], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each chunk that has rows, and merge the summaries in file order.

        The grouping is the same with and without a cluster, and so is the result, to the last bit.
        """
        work = partial(_summarise, self.request, summarise)
        return self.fold(work, self.request.roles, partial(_join, merge))[0]


def _kept(subset: Request, names: Iterable[str], part: Part) -> Iterator[Table]:
    for table in part([*names, *subset.readings]):
        yield keep_rows(table, subset)
        gc.collect(1)  # it counts objects, not bytes, so cycles would pile up whole chunks


def _fold_part(work: Any, merge: Any, subset: Request, names: list[str], numbered: Any) -> Any:
    number, part = numbered
    chunks = enumerate(_kept(subset, names, part))
    return reduce(merge, (work(chunk, (number, index)) for index, chunk in chunks))


def _summarise(request: Request, summarise: Any, table: Table, _: object) -> list[Any]:
    """Nothing, if the chunk has no complete rows."""
    return [summarise(rows)] if len(rows := clean_rows(table, request)[0]) else []


def _join[T](merge: Callable[[T, T], T], first: list[T], later: list[T]) -> list[T]:
    return [merge(*first, *later)] if first and later else first + later


@dataclass(frozen=True)
class Stream(Chunks):
    encoding: Encoding
    summary: DataSummary
    sample: Dataset

    def datasets(self) -> Iterator[Dataset]:
        """Each chunk that has rows, read here, with ids that count from the start of the data."""
        start = 0
        for part in self.source:
            for table in _kept(self.subset, self.request.roles, part):
                if len(rows := clean_rows(table, self.request)[0]):
                    yield replace(rows, ids=rows.ids + start, places=self.sample.places)
                start += len(table.places)


@dataclass(frozen=True)
class Scan:
    """What the columns hold, and then the complete rows under the readings that were tried."""

    surveys: dict[str, Survey]
    filled: frozenset[str]  # of the columns that seemed empty
    detected: tuple[tuple[str, str], ...]
    fault: WorkbenchError | None = None  # it stands only if the readings prove right
    findings: Findings | None = None
    training: Training | None = None
    sample: Sample | None = None
    checksums: list[str] | None = None


def _scan(
    request: Request, empty: Sequence[str], seed: int, size: int, table: Table, at: tuple[int, int]
) -> Scan:
    filled, (part, chunk) = frozenset(n for n in empty if not table.cells(n).is_empty()), at
    scan = Scan(survey_columns(table, request.roles), filled, tuple(table.detected.items()))
    if not request.readings:
        return scan
    try:
        # The shares have a finite sum, so false alarms do not mount up with the chunks.
        rows, findings = clean_rows(table, request, 1 / ((part + 1) * (chunk + 1)) ** 2)
        scan = replace(scan, findings=findings, training=summarised({}, rows))
    except WorkbenchError as fault:
        return replace(scan, fault=fault.with_traceback(None))
    sample = Sample.of(size, rows, random_stream(seed, f"sample {part}.{chunk}").random(len(rows)))
    return replace(scan, sample=sample, checksums=[checksum(rows.columns)] if len(rows) else [])


def _merge_scans(origin: str, first: Scan, later: Scan) -> Scan:
    scan = merged(first, later)
    for name, levels in scan.training.levels.items() if scan.training else ():
        if len(levels) > MOST_COLUMNS:
            raise WorkbenchError(
                f"{origin}: column {name!r} has more than {MOST_COLUMNS:,} different values, such "
                f"as {levels[0][:80]!r}, so it looks like an identifier. Leave it out of the "
                "formula."
            )
    return scan


def open_stream(
    spec: DataSpec,
    folder: Path,
    replacement: object,
    formula: Formula,
    *,
    seed: int,
    sample_rows: int,
    reference_levels: Mapping[str, str] | None = None,
    scheduler: str | None = None,
    **choices: Any,
) -> Stream:
    """One pass, if the first chunk is typical and no learned transform lies inside another."""
    asked = Request(formula, **choices)
    source = open_source(spec, folder, replacement, asked.names)
    first = next(table for part in source for table in part(None))
    chunks = Chunks(source, scheduler, replace(asked, subset=None), asked)
    if roles := (subset := subset_request(asked, first)).roles:
        surveys = chunks.fold(partial(_scan, subset, (), seed, 0), roles).surveys
        chunks = replace(chunks, subset=subset.surveyed(surveys, first))
    first = keep_rows(first, chunks.subset)
    empty, request = asked.empty_columns(first), None
    while True:
        if request is None:
            request = asked.resolved(first, empty)
            with suppress(WorkbenchError):  # later rows may settle it
                request = request.surveyed(survey_columns(first, request.roles), first)
        work = partial(_scan, request, empty, seed, sample_rows)
        scan = chunks.fold(work, [*request.roles, *empty], partial(_merge_scans, source.origin))
        if scan.filled:
            empty, request = [name for name in empty if name not in scan.filled], None
            continue
        tried, request = request.readings, request.surveyed(scan.surveys, first)
        if request.readings == tried:
            break
    if scan.fault:
        raise scan.fault
    return _stream_of(replace(chunks, request=request), scan, reference_levels or {})


def _stream_of(chunks: Chunks, scan: Scan, references: Mapping[str, str]) -> Stream:
    found, sums, source = scan.findings, scan.checksums or [], chunks.source
    assert found
    assert scan.training
    assert scan.sample
    for name, counts in found.levels.items():
        if scan.surveys[name].unordered or not scan.surveys[name].declared:
            found.levels[name] = {level: counts[level] for level in sorted_levels(counts)}
    rows, used = scan.sample.rows, found.used_levels()
    digest = sums[0] if len(sums) == 1 else hashlib.sha256("".join(sums).encode()).hexdigest()
    summary = replace(rows.summary, origin=source.origin, detected=source.detected(scan.detected))
    summary = replace(summary, checksum=digest, warnings=summary.warnings[:MOST_LISTED])
    sample = replace(rows, summary=summary).with_levels(used)
    sample = with_summary(sample, chunks.request, scan.surveys, found)
    levels = {n: used.get(n) or sorted_levels(seen) for n, seen in scan.training.levels.items()}
    training = replace(scan.training, levels=levels)
    bases = learn_bases(sample, training, lambda b: chunks.reduce(partial(summarised, b), merged))
    encoding = build_encoding(sample, training, bases, references)
    return Stream(**vars(chunks), encoding=encoding, summary=sample.summary, sample=sample)
