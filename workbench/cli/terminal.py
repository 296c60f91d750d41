"""Plain text on the terminal. Users' text can carry neither markup nor control codes."""

import re
import sys

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL_CODES.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr)
