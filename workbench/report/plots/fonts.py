"""Users' text, made safe to draw with matplotlib."""

import unicodedata
from functools import cache

from matplotlib import font_manager

from workbench.report.wrapping import wrapped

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
    paths = (
        font_manager.findfont(font_manager.FontProperties(family=[f])) for f in font_families()
    )
    return any(font_manager.get_font(path).get_char_index(ord(character)) for path in paths)


def is_drawable(text: str) -> bool:
    return all(map(_can_draw, _one_line(text)))


def fit_label(text: str, most: int, lines: int = 1) -> str:
    """Lines of at most `most` characters that are not read as maths and lack no glyph."""
    text = "".join(c if _can_draw(c) else UNDRAWABLE for c in _one_line(text))
    *full, last = wrapped(text, most, lines)
    if len(last) > most:
        # Levels and interactions differ at their ends, so the middle gives way.
        tail = (most - 1) // 2
        last = f"{last[: most - 1 - tail]}…{last[len(last) - tail :]}"
    return "\n".join([*full, last]).replace("$", r"\$")


def _one_line(text: str) -> str:
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
