"""Which encoding a spec or a data file is in."""

import math
from contextlib import suppress

_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def wide_encoding(start: bytes) -> str | None:
    """The UTF-16 or UTF-32 that text with zero bytes is in, if any."""
    if b"\0" not in start.rstrip(b"\0\x1a"):
        return None
    from charset_normalizer import from_bytes

    best = from_bytes(start, cp_isolation=_WIDE, threshold=math.inf, preemptive_behaviour=False)
    return best[0].encoding.replace("_", "-") if best else None


def decode_narrow(data: bytes) -> tuple[str, str]:
    """The text, and the name of the first encoding that can read it.

    A table is not prose, and a library's scores would take valid UTF-8 for something else.
    """
    for encoding in ("utf-8", "windows-1252"):
        with suppress(UnicodeError):
            return data.decode(encoding), encoding
    return data.decode("latin-1"), "latin-1"  # for the five bytes that Windows-1252 leaves out
