"""Say what was understood of a table, in the lines that precede a run."""

from kfs._core.errors import listing
from kfs._core.run import Source


def account(source: Source) -> list[str]:
    lines = []
    for reason in dict.fromkeys(source.set_aside.values()):
        names = [name for name, why in source.set_aside.items() if why == reason]
        way_back = _way_back(source, names, reason)
        overruled = f". {way_back} overrules that." if way_back else ""
        lines.append(f"Set aside: {listing(names)} ({reason}){overruled}")
    return lines + [f"Note: {note}" for note in source.notes]


def _way_back(source: Source, names: list[str], reason: str) -> str:
    """Say how to overrule a guess. What the user chose needs no such advice."""
    if names[0] in source.excluded or reason == "row counter":
        return source.spelling.allow(names)
    is_guess = reason in ("id", "date", "free text") and names != [source.id_name]
    return source.spelling.categorical(names) if is_guess else ""
