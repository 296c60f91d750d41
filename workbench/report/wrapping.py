"""Where a long name or label may be broken across lines."""

import re

_JOINTS = re.compile(r"(?<=[ _:(/])|(?=\[)")


def parts_of(text: str) -> list[str]:
    return [part for part in _JOINTS.split(text) if part]


def wrapped(text: str, width: int, most: int) -> list[str]:
    """At most `most` lines. The last is longer than `width` if the text does not fit."""
    lines = [""]
    for part in parts_of(text):
        for start in range(0, len(part), width):
            piece = part[start : start + width]
            if len((lines[-1] + piece).rstrip()) > width and len(lines) < most:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]
