"""How kfs refuses input."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the user's data or arguments. The message has the cause, place and fix."""


def listing(names: Iterable[object], most: int = 5) -> str:
    """Quote the first few names for a message: `'a', 'b' and 3 more`."""
    quoted = [repr(str(name)) for name in names]
    shown = ", ".join(quoted[:most])
    return shown if len(quoted) <= most else f"{shown} and {len(quoted) - most:,} more"
