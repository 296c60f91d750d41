"""Text of any encoding and line ending, as blocks of UTF-8 that end at the end of a row."""

import codecs
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from workbench.errors import WorkbenchError
from workbench.spec.charset import encoding_of

BLOCK_BYTES = 8 * 2**20

_LONGEST_LINE = 64 * 2**20
_LONGEST_CELL = 2**18
# A quote that follows a letter or a digit closes a cell or means inches: it never opens one.
_OUTSIDE_QUOTES = re.compile(rb'\w"(?!")')
_WHOLE_ROWS = re.compile(rb'(?:(?:[^"\n]++|(?<=\w)"++|"(?:[^"]++|"")*+")*+\n)*+')


class TextBlock(NamedTuple):
    """Whole lines, in UTF-8 with \\n line endings."""

    data: bytes
    first_line: int
    encoding: str
    last: bool
    warnings: tuple[str, ...]


def read_blocks(stream: IO[bytes], given: str | None, origin: str) -> Iterator[TextBlock]:
    chunk, pending, line, warnings = _read(stream), b"", 1, tuple[str, ...]()
    encoding, last = given or "ascii", False
    decoder = codecs.getincrementaldecoder(encoding)()
    not_text = WorkbenchError(
        f"{origin} is not a text table: it holds zero bytes, or has no line ends. Save it as CSV, "
        "Excel, Parquet or JSON, or set the data option format or encoding."
    )
    while not last:
        if not given and encoding == "ascii":  # text that is ASCII so far may be any narrow kind
            encoding = encoding_of(chunk) or ""
            if not encoding or (line > 1 and encoding.startswith(("utf-16", "utf-32"))):
                raise not_text
            decoder = codecs.getincrementaldecoder(encoding)()
            if encoding in ("windows-1252", "latin-1"):
                warnings = (_guess_warning(pending + chunk, encoding, origin, line),)
        last = not (following := _read(stream))
        try:
            data = pending + decoder.decode(chunk, last).encode()
        except UnicodeError as error:
            line += (pending + chunk[: getattr(error, "start", 0)]).count(b"\n")
            raise WorkbenchError(
                f"{origin}, line {line}: this is not valid {encoding} text. Set the data option "
                "encoding to the right one, or save the whole file as UTF-8."
            ) from None
        held = b"\r" if not last and data.endswith(b"\r") else b""  # its \n may come next
        if b"\r" in data:
            data = data.removesuffix(held).replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
            data = data.replace(b"\r", b"\n")
        end = len(data.rstrip(b"\x00\x1a")) if last else _end_of_rows(data)
        data, pending = data[:end].removeprefix(codecs.BOM_UTF8), data[end:] + held
        if b"\x00" in data or len(pending) > _LONGEST_LINE:
            raise not_text
        if data or last:
            yield TextBlock(data, line, encoding.replace("ascii", "utf-8"), last, warnings)
        chunk, line = following, line + (0 if last else data.count(b"\n"))


def _read(stream: IO[bytes]) -> bytes:
    """A block's worth that ends on an ASCII byte, so that it cuts no character in two."""
    pieces = [stream.read(BLOCK_BYTES)]
    while not pieces[-1][-1:].isascii():
        pieces.append(stream.read(4))
    return b"".join(pieces)


def _guess_warning(data: bytes, encoding: str, origin: str, first_line: int) -> str:
    """A file that was appended to may mix encodings, and would give a level two spellings."""
    lines = {n: line for n, line in enumerate(data.splitlines(), first_line) if not line.isascii()}
    unicode = {n for n, line in lines.items() if "\ufffd" not in line.decode(errors="replace")}
    first = min(lines.keys() - unicode, default=min(lines))
    shown = re.findall(r"\w{0,20}[^\0-\x7f][\w\x80-\xff]{0,20}", lines[first].decode(encoding))[0]
    if unicode:
        raise WorkbenchError(
            f"{origin}, line {first}: {shown!r} is not UTF-8, but line {min(unicode)} is, so the "
            "file seems to mix encodings. Save it all as UTF-8, or set the data option encoding."
        )
    return (
        f"{origin}, line {first}: the file is not UTF-8, and is read as {encoding}, which gives "
        f"{shown!r}. Set the data option encoding to confirm that, or to name another, such as "
        "cp1250 or cp1251."
    )


def _end_of_rows(data: bytes) -> int:
    """The end of the last line that is not inside quotes."""
    last = data.rfind(b"\n") + 1
    if b'"' not in data:
        return last
    anchor = _OUTSIDE_QUOTES.search(data, max(last - _LONGEST_CELL, 0), last)
    for start in (anchor.end() if anchor else 0, 0):
        if (rows := _WHOLE_ROWS.match(data, start)) and rows.end() > start:
            return rows.end() if last - rows.end() < _LONGEST_CELL else last
    return 0 if last < _LONGEST_CELL else last
