"""Data larger than memory: the same cleaning and encoding, applied a chunk at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from types import MappingProxyType

from workbench.cluster import map_tasks
from workbench.data.bases import Basis
from workbench.data.cells import Table
from workbench.data.cleaning.column_types import Reading
from workbench.data.cleaning.request import Request, choose_readings, empty_columns, make_request
from workbench.data.cleaning.subset import condition_roles, keep_rows
from workbench.data.cleaning.survey import Survey, merge_surveys, survey_columns
from workbench.data.dataset import Dataset, DataSummary, clean_rows, complete_summary
from workbench.data.encoding import Encoding, build_encoding
from workbench.data.labels import sorted_levels
from workbench.data.readers.records import SEPARATORS
from workbench.data.sources import COMPRESSED, DataFile, find_sources
from workbench.data.streaming.parts import Files, Filtered, Part, release_chunk, whole
from workbench.data.streaming.scan import Contents, Scan, Scanner
from workbench.data.table import heads, locate, origin_of, read_table
from workbench.data.training import Training, observe, unlearned, with_bases
from workbench.errors import WorkbenchError
from workbench.spec.formula import Condition, Formula
from workbench.spec.schema import DataSpec

STREAM_FROM_CELLS = 50_000_000
_GLANCE_BYTES = 2**18
_USUAL_COMPRESSION = 3


@dataclass(frozen=True)
class Chunks:
    """The cleaned rows, read afresh on each pass."""

    parts: Iterable[Part]
    request: Request
    readings: Mapping[str, Reading]
    scheduler: str | None

    def reduce[T](self, summarise: Callable[[Dataset], T], merge: Callable[[T, T], T]) -> T:
        task = functools.partial(_reduce_part, self.request, self.readings, summarise, merge)
        return functools.reduce(
            merge, chain.from_iterable(map_tasks(task, self.parts, self.scheduler))
        )


def _reduce_part[T](
    request: Request,
    readings: Mapping[str, Reading],
    summarise: Callable[[Dataset], T],
    merge: Callable[[T, T], T],
    part: Part,
) -> list[T]:
    """The part's summary, or nothing if it has no complete rows."""
    result: list[T] = []
    for table in part(list(request.roles)):
        if len(dataset := clean_rows(table, request, readings)[0]):
            summary = summarise(dataset)
            result = [merge(result[0], summary) if result else summary]
        release_chunk()
    return result


@dataclass(frozen=True)
class Stream:
    encoding: Encoding
    summary: DataSummary
    sample: Dataset
    _chunks: Chunks

    def reduce[T](self, summarise: Callable[[Dataset], T], merge: Callable[[T, T], T]) -> T:
        """Summarise each chunk that has rows, and merge the summaries in file order.

        The grouping is the same with and without a cluster, and so is the result, to the last bit.
        """
        return self._chunks.reduce(summarise, merge)

    def datasets(self) -> Iterator[Dataset]:
        """Each chunk that has rows, read here, with ids that count from the start of the data."""
        chunks, start = self._chunks, 0
        for table in chain.from_iterable(part(list(chunks.request.roles)) for part in chunks.parts):
            if len(dataset := clean_rows(table, chunks.request, chunks.readings)[0]):
                yield replace(dataset, ids=dataset.ids + start, places=self.sample.places)
            start += len(table.places)
            release_chunk()


def should_stream(spec: DataSpec, folder: Path, replacement: object = None) -> bool:
    if spec.stream is not None:
        return spec.stream
    location = locate(spec, folder, replacement)
    # A pipe can be read only once, so it is not opened here.
    if location is None or location[0] == "-" or _is_pipe(location[1] / location[0]):
        return False
    return sum(_cells_in(source, spec) for source in find_sources(*location)) > STREAM_FROM_CELLS


def _is_pipe(path: Path) -> bool:
    try:
        return path.is_fifo()
    except OSError:
        return False


def _cells_in(source: DataFile, spec: DataSpec) -> float:
    """Exact for Parquet, and for text a guess from its start."""
    kind = spec.format or source.format()
    if kind == "parquet":
        from workbench.data.readers.parquet import row_group_sizes

        sizes, width = row_group_sizes(source)
        return sum(sizes) * width
    if kind != "csv" or source.path is None:
        return 0
    with source.open() as stream:
        start = stream.read(_GLANCE_BYTES)
    cells = start.count(b"\n") + max(start.count(separator.encode()) for separator in SEPARATORS)
    if len(start) < _GLANCE_BYTES:
        return cells
    expansion = _USUAL_COMPRESSION if source.path.suffix.lower() in COMPRESSED else 1
    return cells * expansion * source.path.stat().st_size / len(start)


def open_stream(
    spec: DataSpec,
    folder: Path,
    replacement: object,
    formula: Formula,
    *,
    numbers: Sequence[str] = (),
    binary_response: bool = False,
    success: str | None = None,
    missing: str = "drop",
    subset: Condition | None = None,
    reference_levels: Mapping[str, str] = MappingProxyType({}),
    place: str = "",
    seed: int,
    sample_rows: int,
    scheduler: str | None = None,
) -> Stream:
    """One pass, if the first chunk is typical and no learned transform lies inside another."""
    parts, origin, extra = _find_parts(spec, folder, replacement)
    first, names, warnings = _first_rows(parts), (*formula.names, *numbers), []
    lacking = not all(map(first.has, names))
    if lacking and isinstance(parts, Files) and heads(parts.sources[0], parts.spec, names):
        parts = replace(parts, names=names)
        first = _first_rows(parts)
        warnings = first.header_warnings()
    if subset:
        roles = condition_roles(subset, first)
        each = map_tasks(functools.partial(_survey, roles), parts, scheduler)
        readings = choose_readings(roles, functools.reduce(merge_surveys, each), first)
        keep = functools.partial(keep_rows, subset, readings)
        parts, first = Filtered(parts, keep, tuple(roles)), keep(first)
    empty = empty_columns(first) if formula.has_dot else ()
    while True:
        request = make_request(
            first, formula, empty, numbers, (), binary_response, success, missing, subset, place
        )
        scanner = Scanner(request, _guess(request, first), True, empty, seed, sample_rows)
        scan = _run(scanner, parts, scheduler)
        if not scan.filled:
            break
        empty = tuple(name for name in empty if name not in scan.filled)
    readings = choose_readings(request.roles, scan.surveys, first, success)
    contents = scan.contents if readings == scanner.readings else None
    if contents is None:
        scanner = replace(scanner, readings=readings, provisional=False)
        contents = _run(scanner, parts, scheduler).contents
        assert contents is not None

    levels = _ordered_levels(contents, scan.surveys)
    labelled = {name: levels.get(name, ()) for name in contents.declared_order}
    rows, dropped = contents.training.rows, contents.findings.dropped
    summary = DataSummary(origin, rows, dropped, contents.checksum, contents.detected | extra)
    summary = complete_summary(
        summary, request, scan.surveys, readings, labelled, contents.findings
    )
    sample = contents.sample.dataset(labelled)
    summary = replace(summary, warnings=(*summary.warnings, *warnings))
    sample = replace(sample, summary=summary)
    chunks = Chunks(parts, request, readings, scheduler)
    bases = with_bases(request.formula, {}, contents.training, origin)
    while unlearned(request.formula, bases):
        training = chunks.reduce(functools.partial(_observe, bases), Training.merged)
        bases = with_bases(request.formula, bases, training, origin)
    training = replace(contents.training, levels=levels)
    return Stream(
        build_encoding(sample, training, bases, reference_levels), summary, sample, chunks
    )


def _find_parts(
    spec: DataSpec, folder: Path, replacement: object
) -> tuple[Iterable[Part], str, dict[str, str]]:
    """The parts, a name for them all, and what to add to the findings about them."""
    if (location := locate(spec, folder, replacement)) is None:
        table = read_table(spec, folder, replacement)
        return [functools.partial(whole, table)], table.origin, {}
    sources = find_sources(*location)
    options = spec.model_copy(update={"columns": None, "frame": None})
    files = {"files": str(len(sources))} if len(sources) > 1 else {}
    return Files(tuple(sources), options), origin_of(sources, location[0]), files


def _first_rows(parts: Iterable[Part]) -> Table:
    return next(table for part in parts for table in part(None))


def _survey(roles: Mapping[str, str], part: Part) -> dict[str, Survey]:
    return functools.reduce(merge_surveys, (survey_columns(t, roles) for t in part(list(roles))))


def _guess(request: Request, first: Table) -> dict[str, Reading] | None:
    surveys = survey_columns(first, request.roles)
    try:
        return choose_readings(request.roles, surveys, first, request.success)
    except WorkbenchError:
        # Later rows may settle it. If not, it is raised again once they have all been seen.
        return None


def _run(scanner: Scanner, parts: Iterable[Part], scheduler: str | None) -> Scan:
    return functools.reduce(Scan.merged, map_tasks(scanner, enumerate(parts), scheduler))


def _observe(bases: Mapping[str, Basis], dataset: Dataset) -> Training:
    return observe(dataset, bases).compressed()


def _ordered_levels(
    contents: Contents, surveys: Mapping[str, Survey]
) -> dict[str, tuple[str, ...]]:
    ordered = {}
    for name, seen in contents.training.levels.items():
        if surveys[name].declared and surveys[name].own_order and name in contents.declared_order:
            used = set(seen)
            order = dict.fromkeys(contents.declared_order[name] + seen)
            ordered[name] = tuple(level for level in order if level in used)
        else:
            ordered[name] = sorted_levels(seen)
    return ordered
