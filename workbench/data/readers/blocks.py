"""Text of any encoding and line ending, as blocks of UTF-8 that end at the end of a row."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from workbench.errors import WorkbenchError
from workbench.spec.charset import detect_encoding

BLOCK_BYTES = 8 * 2**20

_LONGEST_LINE = 64 * 2**20
_LONGEST_CELL = 2**18
_NOT_ASCII = bytes(range(128, 256))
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
    not_text = WorkbenchError(
        f"{origin} is not a text table. Save it as CSV, Excel, Parquet or JSON, or set the data "
        "option format or encoding."
    )
    chunk, pending, line = stream.read(BLOCK_BYTES), b"", 1
    encoding, decoder, warnings = given or "utf-8", None, list[str]()
    while True:
        following = stream.read(BLOCK_BYTES)
        try:
            # ASCII reads the same in every narrow encoding, so the first other chunk decides.
            if not decoder and (given or b"\0" in chunk or not chunk.isascii()):
                whole = chunk.rstrip(_NOT_ASCII) if following and b"\0" not in chunk else chunk
                if not (encoding := given or detect_encoding(whole) or ""):
                    raise not_text
                "".encode(encoding)  # refuses codecs that are not for text
                decoder = codecs.getincrementaldecoder(encoding)()
            data = pending + (decoder.decode(chunk, not following).encode() if decoder else chunk)
        except LookupError:
            raise WorkbenchError(
                f"{origin}: the encoding {given!r} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None
        except UnicodeError:
            raise WorkbenchError(
                f"{origin}: the file is not valid {encoding} text. Set the data option encoding "
                "to the right one, or save it as UTF-8."
            ) from None
        held = b"\r" if following and data.endswith(b"\r") else b""  # its \n may come next
        if b"\r" in data:
            data = data.removesuffix(held).replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
            data = data.replace(b"\r", b"\n")
        if not (given or warnings or encoding.startswith("utf")):
            warnings.append(_guess_warning(data, f"{origin}, line", line, encoding))
        end = _end_of_rows(data) if following else len(data.rstrip(b"\x00\x1a"))
        data, pending = data[:end].removeprefix(codecs.BOM_UTF8), data[end:] + held
        if b"\x00" in data or len(pending) > _LONGEST_LINE:
            raise not_text
        if data or not following:
            yield TextBlock(data, line, encoding, not following, tuple(warnings))
        if not following:
            return
        chunk, line = following, line + data.count(b"\n")


def _guess_warning(data: bytes, unit: str, first_line: int, encoding: str) -> str:
    text = data.decode()
    start = len(text) - len(text.lstrip(bytes(range(128)).decode()))
    shown = re.search(r"\w{0,20}[^\0-\x7f][\w\x80-\xff]{0,20}", text[max(start - 20, 0) :])
    return (
        f"{unit} {first_line + text.count('\n', 0, start)}: the file is not UTF-8, and is read as "
        f"{encoding}, which gives {shown and shown[0]!r}. Set the data option encoding to confirm "
        "that, or to name another, such as cp1250 or cp1251."
    )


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
