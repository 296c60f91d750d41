"""Finding, opening and recognising data files."""

from __future__ import annotations

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from workbench.errors import WorkbenchError, suggest

_SIGNATURES = {
    rb"PAR1(?![0-9A-Za-z]{36})": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"ARROW1\0|FEA1\0": "feather",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "stata",
    rb"\$FL[23]": "spss",
    rb"RD[ABX][23]\n|[BX]\n\0\0\0[\x02\x03]": "r",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".tab"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
}
# Beside files of the formats above, these are likely to be copies.
_LAST_RESORTS = (
    ".xls",
    ".ods",
    ".feather",
    ".arrow",
    ".dta",
    ".sav",
    ".rds",
    ".rda",
    ".rdata",
    ".zip",
)


@dataclass(frozen=True)
class DataFile:
    """A file, or bytes that can be read only once and so are kept, as from standard input."""

    origin: str
    path: Path | None = None
    data: bytes = b""
    partition: tuple[tuple[str, str], ...] = ()  # from folders named like district=north

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, decompressed. A failure to read them becomes a `WorkbenchError`."""
        try:
            with ExitStack() as stack:
                stream = (
                    stack.enter_context(self.path.open("rb"))
                    if self.path
                    else io.BytesIO(self.data)
                )
                yield stack.enter_context(self._unpacked(stream))
        except (
            OSError,
            EOFError,
            zlib.error,
            lzma.LZMAError,
            zipfile.BadZipFile,
            NotImplementedError,
        ) as error:
            reason = getattr(error, "strerror", None) or error
            raise WorkbenchError(
                f"{self.origin} cannot be read ({reason}). Check that it is whole and readable."
            ) from None

    def _unpacked(self, stream: IO[bytes]) -> Any:
        start = stream.read(10)
        stream.seek(0)
        if start.startswith(b"\x1f\x8b"):
            return gzip.open(stream)
        if re.match(rb"BZh[1-9]1AY", start):
            return bz2.open(stream)
        if start.startswith(b"\xfd7zXZ"):
            return lzma.open(stream)
        if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(stream):
            archive = zipfile.ZipFile(stream)
            if not {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
                return self._only_table(archive)
        stream.seek(0)
        return stream

    def _only_table(self, archive: zipfile.ZipFile) -> IO[bytes]:
        members = {Path(name): name for name in archive.namelist() if not name.endswith("/")}
        tables = [members[path] for path in _data_files(list(members)) or members]
        if len(tables) != 1:
            raise WorkbenchError(
                f"{self.origin} holds {len(tables):,} files ({', '.join(tables[:5])}), not one "
                "table. Unpack it, and name a file or the folder."
            )
        try:
            return archive.open(tables[0])
        except RuntimeError as error:  # a password, or a rare method of compression
            raise OSError(error) from None

    def format(self) -> str:
        """By content, since names mislead: many a .xls file is really text."""
        with self.open() as stream:
            start = stream.read(4096)
        if kind := next((k for mark, k in _SIGNATURES.items() if re.match(mark, start)), None):
            return kind
        named = _named_format(self.path) if self.path else None
        text = start.replace(b"\x00", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        if re.match(rb'\s*(\{\s*"|\[\s*[\[{\]])', text):
            return "jsonl" if named == "jsonl" and text.lstrip().startswith(b"{") else "json"
        return named if named in ("json", "jsonl", "parquet") else "csv"


def _named_format(path: Path) -> str | None:
    name = Path(path.stem) if path.suffix.lower() in COMPRESSED else path
    return _FORMATS.get(name.suffix.lower())


def _data_files(paths: list[Path]) -> list[Path]:
    """The tables among the contents of a folder or an archive."""
    shown = [p for p in paths if not any(part.startswith((".", "_", "~$")) for part in p.parts)]
    named = [path for path in shown if _named_format(path) and path.suffix.lower() != ".zip"]
    rare = [path for path in shown if path.suffix.lower() in _LAST_RESORTS]
    if rare or any(path.suffix.lower() != ".txt" for path in named):
        named = [path for path in named if not re.match("readme|licen[cs]e", path.name, re.I)]
    return named or rare


def find_sources(text: str, folder: Path) -> list[DataFile]:
    """The file that `text` names, or the files in a folder or matching a glob, in name order."""
    if text == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise WorkbenchError("data: '-' reads standard input. Pipe a file in, or give a path.")
        buffer = getattr(sys.stdin, "buffer", None)
        return [
            DataFile("standard input", data=buffer.read() if buffer else sys.stdin.read().encode())
        ]
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text):
        raise WorkbenchError(
            f"data: {text!r} is a URL, and only local files are read. Give a downloaded copy."
        )
    try:
        return _find_files(text, folder)
    except (OSError, ValueError, RuntimeError) as error:
        raise WorkbenchError(
            f"data: {text[:200]!r} cannot be read ({error}). Check the path."
        ) from None


def _find_files(text: str, folder: Path) -> list[DataFile]:
    given = Path(text).expanduser()
    path = folder / given
    if path.is_file():
        return [DataFile(path.name, path.absolute())]
    if path.is_fifo():
        return [DataFile(path.name, data=path.read_bytes())]
    if path.is_dir():
        inside = [file.relative_to(path) for file in path.rglob("*")]
        files = [path / file for file in _data_files(inside)]
        problem = "holds no data files. Put CSV or Parquet files in it, or name a file."
    elif re.search(r"[*?\[]", text):
        matches = glob.glob(str(given), root_dir=folder, recursive=True)  # noqa: PTH207
        files = [folder / match for match in matches]
        problem = "matches no files. Check the pattern."
    else:
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        beside = sorted(name for name in beside if _named_format(Path(name)))
        hint = suggest(path.name, beside) if beside else "Check the path."
        problem = "is not a file" if path.exists() else "does not exist"
        raise WorkbenchError(f"data: {text!r} {problem} (looked for {path.absolute()}). {hint}")
    files = sorted((file for file in files if file.is_file()), key=_natural_order)
    if not files:
        raise WorkbenchError(f"data: {text!r} {problem}")
    distinct = len({file.name for file in files}) == len(files)
    common = Path(os.path.commonpath([path if path.is_dir() else files[0].parent, *files]))
    return [
        DataFile(
            file.name if distinct else file.relative_to(common).as_posix(),
            file.absolute(),
            partition=_partition(file.relative_to(common)),
        )
        for file in files
    ]


def _partition(path: Path) -> tuple[tuple[str, str], ...]:
    pairs = (unquote(part).partition("=") for part in path.parts[:-1])
    return tuple((name, value.replace(_NULL_PARTITION, "")) for name, sign, value in pairs if sign)


def _natural_order(path: Path) -> list[Any]:
    """part-2 comes before part-10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [(int(part), part) if index % 2 else part for index, part in enumerate(parts)]
