"""Which encoding a spec or a data file is in."""

import math

# Latin-1 reads the five bytes that Windows-1252 leaves undefined.
_NARROW = {"utf_8": "utf-8", "cp1252": "windows-1252", "latin_1": "latin-1"}
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def detect_encoding(data: bytes) -> str | None:
    """None if `data` is not text."""
    if data.isascii() and b"\0" not in data:
        return "utf-8"  # without the import, which a small run would notice
    from charset_normalizer import from_bytes

    # A table is not prose, and the library's scores would take valid UTF-8 for something else.
    # So only text with zero bytes may be wide, and otherwise the first that decodes it wins.
    wide = b"\0" in data.rstrip(b"\0\x1a")
    allowed = _WIDE if wide else list(_NARROW)
    matches = from_bytes(data, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False)
    valid = [name for match in matches for name in match.could_be_from_charset]
    found = next((name for name in (valid if wide else _NARROW) if name in valid), None)
    return found and _NARROW.get(found, found.replace("_", "-"))
