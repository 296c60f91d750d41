"""Which encoding a spec or a data file is in."""

import math

_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NARROW = ["ascii", "utf_8", "cp1252", "latin_1"]  # Latin-1 has five bytes that Windows-1252 lacks


def encoding_of(data: bytes) -> str | None:
    """None if the bytes are not text in any of the encodings that are detected."""
    from charset_normalizer import from_bytes

    # The library scores prose, and would take a table for Chinese. So only text with zero bytes
    # may be wide, and other text is not scored: the first encoding that can read it wins.
    allowed, scored = (_WIDE, 512) if b"\0" in data.rstrip(b"\0\x1a") else (_NARROW, 1)
    best = from_bytes(
        data,
        steps=1,
        chunk_size=scored,
        threshold=math.inf,
        cp_isolation=allowed,
        preemptive_behaviour=False,
    ).best()
    return None if best is None else best.encoding.replace("_", "-").replace("cp", "windows-")
