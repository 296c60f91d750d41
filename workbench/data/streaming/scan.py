"""One pass over data too large to hold: the types, counts, levels, moments and a sample."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

from workbench.arrays import random_stream
from workbench.data.cells import Table, join_detected
from workbench.data.cleaning.column_types import Reading
from workbench.data.cleaning.outliers import LEVEL
from workbench.data.cleaning.request import Request
from workbench.data.cleaning.survey import Survey, merge_surveys, survey_columns
from workbench.data.dataset import Findings, checksum, clean_rows
from workbench.data.encoding import MOST_COLUMNS
from workbench.data.labels import Labels
from workbench.data.streaming.parts import Part, release_chunk
from workbench.data.streaming.sampling import Sample
from workbench.data.training import Training, observe
from workbench.errors import WorkbenchError


@dataclass(frozen=True)
class Contents:
    """What the complete rows hold, under given readings."""

    findings: Findings
    training: Training
    sample: Sample
    detected: dict[str, str]
    declared_order: dict[str, tuple[str, ...]]
    checksums: tuple[str, ...]

    def merged(self, later: Contents) -> Contents:
        training = self.training.merged(later.training)
        for name, levels in training.levels.items():
            if len(levels) > MOST_COLUMNS:
                raise WorkbenchError(
                    f"{later.sample.pieces[0][0].summary.origin}: column {name!r} has more than "
                    f"{MOST_COLUMNS:,} different values, such as {levels[0][:80]!r}, so it looks "
                    "like an identifier. Leave it out of the formula."
                )
        return Contents(
            self.findings.merged(later.findings),
            training,
            self.sample.merged(later.sample),
            join_detected([self.detected, later.detected]),
            {
                name: tuple(dict.fromkeys(levels + later.declared_order[name]))
                for name, levels in self.declared_order.items()
            },
            self.checksums + later.checksums,
        )

    @property
    def checksum(self) -> str:
        if len(self.checksums) == 1:
            return self.checksums[0]
        return hashlib.sha256("".join(self.checksums).encode()).hexdigest()


@dataclass(frozen=True)
class Scan:
    """`contents` is None if some chunk could not be read under the readings that were tried."""

    surveys: dict[str, Survey]
    filled: frozenset[str]
    contents: Contents | None

    def merged(self, later: Scan) -> Scan:
        return Scan(
            merge_surveys(self.surveys, later.surveys),
            self.filled | later.filled,
            self.contents and later.contents and self.contents.merged(later.contents),
        )


@dataclass(frozen=True)
class Scanner:
    """While `provisional`, the readings come from the first chunk alone and may prove wrong."""

    request: Request
    readings: Mapping[str, Reading] | None
    provisional: bool
    empty_so_far: tuple[str, ...]
    seed: int
    sample_rows: int

    def __call__(self, numbered: tuple[int, Part]) -> Scan:
        number, part = numbered
        tables = enumerate(part([*self.request.roles, *self.empty_so_far]))
        return reduce(Scan.merged, (self._scan(table, (number, i)) for i, table in tables))

    def _scan(self, table: Table, chunk: tuple[int, int]) -> Scan:
        surveys = survey_columns(table, self.request.roles)
        filled = frozenset(n for n in self.empty_so_far if not table.cells(n).blank().all())
        try:
            contents = self._contents(table, chunk, surveys)
        except WorkbenchError:
            if not self.provisional:
                raise
            contents = None
        release_chunk()
        return Scan(surveys, filled, contents)

    def _contents(
        self, table: Table, chunk: tuple[int, int], surveys: Mapping[str, Survey]
    ) -> Contents | None:
        if self.readings is None:
            return None
        # The levels have a finite sum, so false alarms do not mount up with the chunks.
        level = LEVEL / ((chunk[0] + 1) * (chunk[1] + 1)) ** 2
        dataset, findings = clean_rows(table, self.request, self.readings, level)
        return Contents(
            findings,
            observe(dataset, {}).compressed(),
            Sample.of(
                dataset, self.sample_rows, random_stream(self.seed, f"sample {chunk[0]}.{chunk[1]}")
            ),
            table.detected,
            {
                name: column.levels if surveys[name].declared else ()
                for name, column in dataset.columns.items()
                if isinstance(column, Labels)
            },
            (checksum(dataset.columns),) if len(dataset) else (),
        )
