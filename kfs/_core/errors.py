"""Refuse input, and quote the user's own text safely."""

import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class InputError(ValueError):
    """Report a mistake in the user's data or arguments.

    The message has the cause, place and fix.
    """


def listing(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message: `'a', 'b' and 3 more`."""
    quoted = [repr(str(name)) for name in names]
    shown = ", ".join(quoted[:most])
    return shown if len(quoted) <= most else f"{shown} and {len(quoted) - most:,} more"


def printable(text: str) -> str:
    """Escape codes are spelled out, so that a terminal shows them and doesn't obey them."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
