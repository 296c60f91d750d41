"""Finding, opening and recognising data files."""

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from workbench.errors import WorkbenchError, suggest

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")

_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_SIGNATURES = {
    rb"PAR1(?![0-9A-Za-z]{36})": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
    rb"ARROW1\0|FEA1\0": "feather",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": "stata",
    rb"\$FL[23]": "spss",
    rb"RD[ABX][23]\n|[BX]\n\0\0\0[\x02\x03]": "r",
}
_NAMED = {".parquet": "parquet", ".pq": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_USUAL = {*_NAMED, ".json", ".csv", ".tsv", ".txt", ".dat", ".tab", ".xlsx", ".xlsm"}
# Beside files of the usual kinds, these are likely to be copies.
_RARE = {".xls", ".ods", ".feather", ".arrow", ".dta", ".sav", ".rds", ".rda", ".rdata", ".zip"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class DataFile:
    """A file, or bytes that can be read only once and so are kept, as from standard input."""

    origin: str
    path: Path | None = None
    data: bytes = b""
    partition: tuple[tuple[str, str], ...] = ()  # from folders named like district=north

    @contextmanager
    def open(
        self, kind: str = "data", fix: str = "Check that it is whole and readable."
    ) -> Iterator[IO[bytes]]:
        """The bytes, decompressed. A failure to read them as `kind` becomes a `WorkbenchError`."""
        try:
            with self.path.open("rb") if self.path else io.BytesIO(self.data) as stream:
                yield self._unpacked(stream)
        except (WorkbenchError, MemoryError):
            raise
        except Exception as error:  # libraries let every kind of error out of a damaged file
            reason = getattr(error, "strerror", None) or error
            message = f"{self.origin} cannot be read as {kind} ({reason}). {fix}"
            raise WorkbenchError(message) from error

    def _unpacked(self, stream: IO[bytes]) -> IO[bytes]:
        start = stream.read(10)
        if start.startswith(b"PK\x03\x04") and zipfile.is_zipfile(stream):
            archive = zipfile.ZipFile(stream)
            members = {Path(name): name for name in archive.namelist() if not name.endswith("/")}
            tables = [members[path] for path in _data_files(list(members)) or members]
            if not {"[Content_Types].xml", "mimetype"}.intersection(members.values()):
                if len(tables) == 1:
                    return archive.open(tables[0])
                raise WorkbenchError(
                    f"{self.origin} holds {len(tables):,} files ({', '.join(tables[:5])}), not one "
                    "table. Unpack it, and name a file or the folder."
                )
        stream.seek(0)
        return next((f(stream) for mark, f in _UNPACKERS.items() if re.match(mark, start)), stream)

    def format(self) -> str:
        """By content, since names mislead: many a .xls file is really text."""
        with self.open() as stream:
            start = stream.read(4096)
        if kind := next((k for mark, k in _SIGNATURES.items() if re.match(mark, start)), None):
            return kind
        suffix = _suffix(self.path or Path())
        text = start.replace(b"\x00", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        if re.match(rb'\s*(\{\s*"|\[\s*[\[{\]])', text):
            return (
                "jsonl" if _NAMED.get(suffix) == "jsonl" and text.lstrip()[:1] == b"{" else "json"
            )
        return "json" if suffix == ".json" else _NAMED.get(suffix, "csv")


def _suffix(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def _data_files(paths: list[Path]) -> list[Path]:
    """The tables among the contents of a folder or an archive."""
    shown = [p for p in paths if not any(part.startswith((".", "_", "~$")) for part in p.parts)]
    rare = [path for path in shown if path.suffix.lower() in _RARE]
    usual = [path for path in shown if _suffix(path) in _USUAL and path.suffix.lower() != ".zip"]
    if rare or any(path.suffix.lower() != ".txt" for path in usual):
        usual = [path for path in usual if not re.match("readme|licen[cs]e", path.name, re.I)]
    return usual or rare


def find_sources(text: str, folder: Path) -> list[DataFile]:
    """The file that `text` names, or the files in a folder or matching a glob, in name order."""
    if text == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise WorkbenchError("data: '-' reads standard input. Pipe a file in, or give a path.")
        data = getattr(sys.stdin, "buffer", sys.stdin).read()
        return [DataFile("standard input", data=data.encode() if isinstance(data, str) else data)]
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
        files = [path / f for f in _data_files([f.relative_to(path) for f in path.rglob("*")])]
        problem = "holds no data files. Put CSV or Parquet files in it, or name a file."
    elif re.search(r"[*?\[]", text):
        files = [folder / f for f in glob.glob(str(given), root_dir=folder, recursive=True)]  # noqa: PTH207
        problem = "matches no files. Check the pattern."
    else:
        beside = sorted(f.name for f in path.parent.glob("*") if _suffix(f) in _USUAL | _RARE)
        hint = suggest(path.name, beside) if beside else "Check the path."
        problem = "is not a file" if path.exists() else "does not exist"
        files, problem = [], f"{problem} (looked for {path.absolute()}). {hint}"
    if not (files := sorted(filter(Path.is_file, files), key=_natural_order)):
        raise WorkbenchError(f"data: {text!r} {problem}")
    distinct = len({file.name for file in files}) == len(files)
    common = Path(os.path.commonpath([path if path.is_dir() else files[0].parent, *files]))
    return [_found(file, file.relative_to(common), distinct) for file in files]


def _found(file: Path, inner: Path, distinct: bool) -> DataFile:
    pairs = (unquote(part).replace(_NULL_PARTITION, "").partition("=") for part in inner.parts[:-1])
    partition = tuple((name, value) for name, sign, value in pairs if sign)
    return DataFile(file.name if distinct else inner.as_posix(), file.absolute(), b"", partition)


def _natural_order(path: Path) -> list[Any]:
    """part-2 comes before part-10."""
    parts = re.split(r"([0-9]+)", str(path))
    return [(int(part), part) if index % 2 else part for index, part in enumerate(parts)]
