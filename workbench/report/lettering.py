"""Users' text, made safe to draw with matplotlib."""

import unicodedata
from functools import cache

from matplotlib import font_manager

UNDRAWABLE = "\N{REPLACEMENT CHARACTER}"

_PREFERRED = ("Arial", "Liberation Sans")
_BUNDLED = "DejaVu Sans"
_OTHER_SCRIPTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Arial Unicode MS",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)


@cache
def font_families() -> tuple[str, ...]:
    """The installed fonts to try for each character, in order."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    first = [name for name in _PREFERRED if name in installed][:1]
    return (*first, _BUNDLED, *(name for name in _OTHER_SCRIPTS if name in installed))


@cache
def _can_draw(character: str) -> bool:
    paths = (font_manager.findfont(font_manager.FontProperties([f])) for f in font_families())
    return any(font_manager.get_font(path).get_char_index(ord(character)) for path in paths)


def is_drawable(text: str) -> bool:
    return all(map(_can_draw, _one_line(text)))


def lettered(text: str, most: int) -> str:
    """One line of at most `most` characters that is not read as maths and lacks no glyph."""
    text = _one_line(text)
    if len(text) > most:
        # Levels and interactions differ at their ends, so the middle gives way.
        tail = (most - 1) // 2
        text = f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"
    return "".join(c if _can_draw(c) else UNDRAWABLE for c in text).replace("$", r"\$")


def _one_line(text: str) -> str:
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
