"""Text of any encoding and line ending, as blocks of UTF-8 that end at the end of a row."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from workbench.errors import WorkbenchError

BLOCK_BYTES = 8 * 2**20

_LONGEST_LINE = 64 * 2**20
_MOST_LINES_IN_A_CELL = 1_000
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Block:
    """Whole lines, in UTF-8 with \\n line endings."""

    data: bytes
    first_line: int
    encoding: str
    last: bool


def read_blocks(stream: IO[bytes], encoding: str | None, origin: str) -> Iterator[Block]:
    chunk = stream.read(BLOCK_BYTES)
    encoding = _wide_encoding(chunk, encoding) or encoding
    try:
        decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
        "".encode(encoding or "utf-8")
    except LookupError:
        raise WorkbenchError(
            f"{origin}: the encoding {encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
    pending, line = b"", 1
    while True:
        following = stream.read(BLOCK_BYTES)
        try:
            data = pending + (decoder.decode(chunk, not following).encode() if decoder else chunk)
        except UnicodeError:
            raise WorkbenchError(
                f"{origin}: the file is not valid {encoding} text. Set the data option encoding "
                "to the right one, or leave it out."
            ) from None
        held = b"\r" if following and data.endswith(b"\r") else b""  # its \n may come next
        if b"\r" in data:
            data = data[: len(data) - len(held)].replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
            data = data.replace(b"\r", b"\n")
        else:
            held = b""
        end = end_of_rows(data) if following else len(data)
        data, pending = data[:end], data[end:] + held
        if line == 1:
            data = data.removeprefix(codecs.BOM_UTF8)
        if not following:
            data = data.rstrip(b"\x00\x1a")
        if b"\x00" in data or len(pending) > _LONGEST_LINE:
            raise WorkbenchError(
                f"{origin} is not a text table. Save it as CSV, Excel (.xlsx), Parquet or JSON, or "
                "set the data option format or encoding."
            )
        if data or not following:
            data, name = (data, encoding) if encoding else _as_utf8(data)
            yield Block(data, line, name, not following)
        if not following:
            return
        chunk, line = following, line + data.count(b"\n")


def _wide_encoding(start: bytes, given: str | None) -> str | None:
    if given:
        return None
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        return marked
    even, odd = start[0:400:2], start[1:400:2]
    if odd.count(0) > len(odd) / 2 > 4 * even.count(0):
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 > 4 * odd.count(0) else None


def _as_utf8(data: bytes) -> tuple[bytes, str]:
    if data.isascii():
        return data, "utf-8"
    with suppress(UnicodeDecodeError):
        data.decode()
        return data, "utf-8"
    # Line by line, since a file that two programs have appended to can mix encodings.
    lines = [_decoded(line) for line in data.split(b"\n")]
    names = sorted({name for _, name in lines if name})
    return "\n".join(line for line, _ in lines).encode(), " / ".join(names)


def _decoded(line: bytes) -> tuple[str, str]:
    if line.isascii():
        return line.decode(), ""
    for encoding in ("utf-8", "windows-1252"):
        with suppress(UnicodeDecodeError):
            return line.decode(encoding), encoding
    return line.decode("latin-1"), "latin-1"


def end_of_rows(data: bytes) -> int:
    """The end of the last line that is not inside quotes."""
    end = last = data.rfind(b"\n") + 1
    quotes = data.count(b'"', 0, end) if b'"' in data else 0
    for _ in range(_MOST_LINES_IN_A_CELL):
        if quotes % 2 == 0:
            return end
        start = data.rfind(b"\n", 0, end - 1) + 1
        quotes -= data.count(b'"', start, end)
        end = start
    return last
