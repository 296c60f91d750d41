"""Text of any encoding and line ending, as blocks of UTF-8 that end at the end of a row."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from workbench.errors import WorkbenchError
from workbench.spec.charset import decode_narrow, wide_encoding

BLOCK_BYTES = 8 * 2**20

_LONGEST_LINE = 64 * 2**20
_LONGEST_CELL = 2**18
# A quote that follows a letter or a digit closes a cell or means inches: it never opens one.
_OUTSIDE_QUOTES = re.compile(rb'\w"(?!")')
_WHOLE_ROWS = re.compile(rb'(?:(?:[^"\n]++|(?<=\w)"++|"(?:[^"]++|"")*+")*+\n)*+')


@dataclass(frozen=True)
class TextBlock:
    """Whole lines, in UTF-8 with \\n line endings."""

    data: bytes
    first_line: int
    encoding: str
    last: bool
    warnings: tuple[str, ...]


def read_blocks(stream: IO[bytes], given: str | None, origin: str) -> Iterator[TextBlock]:
    chunk, pending, line, warnings = stream.read(BLOCK_BYTES), b"", 1, list[str]()
    encoding = given or wide_encoding(chunk)
    try:
        "".encode(encoding or "utf-8")  # refuses codecs that are not for text
    except LookupError:
        raise WorkbenchError(
            f"{origin}: the encoding {given!r} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    while True:
        following = stream.read(BLOCK_BYTES)
        try:
            data = pending + (decoder.decode(chunk, not following).encode() if decoder else chunk)
        except UnicodeError:
            raise WorkbenchError(
                f"{origin}: the file is not valid {encoding} text. Set the data option encoding "
                "to the right one, or save it as UTF-8."
            ) from None
        held = b"\r" if following and data.endswith(b"\r") else b""  # its \n may come next
        if b"\r" in data:
            data = data.removesuffix(held).replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
            data = data.replace(b"\r", b"\n")
        end = _end_of_rows(data) if following else len(data.rstrip(b"\x00\x1a"))
        data, pending = data[:end].removeprefix(codecs.BOM_UTF8), data[end:] + held
        if b"\x00" in data or len(pending) > _LONGEST_LINE:
            raise WorkbenchError(
                f"{origin} is not a text table. Save it as CSV, Excel, Parquet or JSON, or set the "
                "data option format or encoding."
            )
        name = encoding or "utf-8"
        if not (encoding or data.isascii() or decode_narrow(data)[1] == name):
            data, name, warning = _recoded(data, origin, line)
            warnings = warnings or [warning]
        if data or not following:
            yield TextBlock(data, line, name, not following, tuple(warnings))
        if not following:
            return
        chunk, line = following, line + data.count(b"\n")


def _recoded(data: bytes, origin: str, first_line: int) -> tuple[bytes, str, str]:
    """As UTF-8, with the encodings found and a warning. Files that were appended to mix them."""
    lines = [decode_narrow(line) for line in data.split(b"\n")]
    names = sorted({name for text, name in lines if not text.isascii()})
    first = next(i for i, (_, name) in enumerate(lines) if name != "utf-8")
    text, name = lines[first]
    shown = re.findall(r"\w{0,20}[^\0-\x7f][\w\x80-\xff]{0,20}", text)[0]
    warning = (
        f"{origin}, line {first_line + first}: the file is not UTF-8, and is read as {name}, which "
        f"gives {shown!r}. Set the data option encoding to confirm that, or to name another, such "
        "as cp1250 or cp1251."
    )
    if "utf-8" in names:
        warning = (
            f"{origin}, line {first_line + first}: unlike others, this line is not UTF-8, and is "
            f"read as {name}, which gives {shown!r}. If that is wrong, correct the file."
        )
    return "\n".join(text for text, _ in lines).encode(), " / ".join(names), warning


def _end_of_rows(data: bytes) -> int:
    """The end of the last line that is not inside quotes."""
    last = data.rfind(b"\n") + 1
    if b'"' not in data:
        return last
    anchor = _OUTSIDE_QUOTES.search(data, max(last - _LONGEST_CELL, 0), last)
    for start in (anchor.end() if anchor else 0, 0):
        if (rows := _WHOLE_ROWS.match(data, start)) and (end := rows.end()) > start:
            break
    else:
        end = 0
    return end if last - end < _LONGEST_CELL else last
