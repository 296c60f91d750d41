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
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from workbench.errors import WorkbenchError, suggest

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
COMPRESSED = (".gz", ".bz2", ".xz")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".tab"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
}


@dataclass(frozen=True)
class Source:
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
                start = stream.read(8)
                stream.seek(0)
                opener = next((o for m, o in _DECOMPRESSORS.items() if start.startswith(m)), None)
                yield stack.enter_context(opener(stream)) if opener else stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            reason = getattr(error, "strerror", None) or error
            raise WorkbenchError(
                f"{self.origin} cannot be read ({reason}). Check that it is whole and readable."
            ) from None

    def format(self) -> str:
        """By content, since names mislead: many a .xls file is really text."""
        with self.open() as stream:
            start = stream.read(4096)
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            raise WorkbenchError(
                f"{self.origin} is an old or password-protected workbook. Save it as .xlsx or CSV."
            )
        if start.startswith((b"PAR1", b"PK\x03\x04")) and not start[:40].isalnum():
            return "parquet" if start.startswith(b"PAR1") else "excel"
        named = _named_format(self.path) if self.path else None
        text = start.replace(b"\x00", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        if re.match(rb'\s*(\{\s*"|\[\s*[\[{\]])', text):
            return "jsonl" if named == "jsonl" and text.lstrip().startswith(b"{") else "json"
        return named if named in ("json", "jsonl", "parquet") else "csv"


def _named_format(path: Path) -> str | None:
    name = Path(path.stem) if path.suffix.lower() in COMPRESSED else path
    return _FORMATS.get(name.suffix.lower())


def find_sources(text: str, folder: Path) -> list[Source]:
    """The file that `text` names, or the files in a folder or matching a glob, in name order."""
    if text == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise WorkbenchError("data: '-' reads standard input. Pipe a file in, or give a path.")
        buffer = getattr(sys.stdin, "buffer", None)
        return [
            Source("standard input", data=buffer.read() if buffer else sys.stdin.read().encode())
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


def _find_files(text: str, folder: Path) -> list[Source]:
    given = Path(text).expanduser()
    path = folder / given
    if path.is_file():
        return [Source(path.name, path.absolute())]
    if path.is_fifo():
        return [Source(path.name, data=path.read_bytes())]
    if path.is_dir():
        files = [
            file
            for file in path.rglob("*")
            if _named_format(file)
            and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        ]
        if any(file.suffix.lower() != ".txt" for file in files):
            files = [file for file in files if not re.match("readme|licen[cs]e", file.name, re.I)]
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
        Source(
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
