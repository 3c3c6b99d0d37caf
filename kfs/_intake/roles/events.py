"""Read which rows of a survival table had the event."""

import re
import shlex

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.columns import Column

_EVENT_WORD = re.compile(r"dead|died|death|deceased|relapse|recur|progress|event|fail|^2$")
_NO_EVENT_NAME = re.compile(r"(is[_ .]?)?(censored|cnsr|alive|survived)", re.IGNORECASE)
_NEGATION = re.compile(r"\b(no|not|non|without)\b|free")


def marked_events(
    column: Column, value: str, censored: str | None, notes: list[str], may_lack: bool
) -> np.ndarray:
    """Return 1 where the column has `value`, 0 where it has `censored`, and else NaN.

    Each may be a list.

    A model's own values `may_lack` rows in another file.
    """
    codes, texts = column.distinct
    gaps = cells.NUMBER_GAPS if column.is_numeric else cells.TEXT_GAPS
    levels = {cells.loose(text): text for text in sorted(texts) if text not in gaps}
    source, holds = column.place(0).rpartition(", ")[0], listing(levels.values(), 10) or "nothing"

    def found(flag: str, given: str) -> set[str]:
        asked = [given] if cells.loose(given) in levels else given.split(",")
        absent = [text.strip() for text in asked if cells.loose(text) not in levels]
        if absent and not (may_lack and len(absent) < len(asked)):
            raise InputError(
                f"{flag}: no row of {source} has {listing(absent)} in {column.name!r}, which holds "
                f"{holds}. Name the values as they are there."
            )
        return levels.keys() & map(cells.loose, asked)

    def named(keys: set[str]) -> list[str]:
        return sorted(map(levels.__getitem__, keys))

    events = found("--event", value)
    others = levels.keys() - events
    if censored is None and len(others) > 1:
        raise InputError(
            f"Besides the event, {column.name!r} in {source} holds {listing(named(others), 10)}. "
            "List those that mean no event so far in --censored A,B, and any other event in "
            f"--event {shlex.quote(f'{column.name}={value},…')}. The rest count as missing."
        )
    without = others if censored is None or not others else found("--censored", censored)
    if both := events & without:
        raise InputError(f"{listing(named(both))} is in --event and in --censored. Choose one.")
    meanings = {"the event": events, "censored": without, "missing": others - without}
    said = (f"{listing(named(keys), 10)} as {what}" for what, keys in meanings.items() if keys)
    notes.append(f"In {column.name!r}, read {'; '.join(said)}.")
    flags = dict.fromkeys(events, 1.0) | dict.fromkeys(without, 0.0)
    return np.array([flags.get(cells.loose(text), np.nan) for text in texts])[codes]


def refuse_reversed(column: Column) -> None:
    """In a column such as `censored`, 1 is as likely to mean that there was no event."""
    if _NO_EVENT_NAME.fullmatch(column.name) and len(column.counts) == 2:
        low, high = (shlex.quote(f"{column.name}={text}") for text in sorted(column.counts))
        raise InputError(
            f"By its name, {column.name!r} may mark the rows without the event. Say which value "
            f"is the event: --event {low} or --event {high}"
        )


def advice(column: Column) -> str:
    """Advise on a column that isn't coded 0 and 1.

    The likely value is offered, and never assumed.
    """
    levels = sorted(column.counts)
    likely = [
        text
        for text, key in zip(levels, map(cells.loose, levels), strict=True)
        if _EVENT_WORD.search(key) and not _NEGATION.search(key)
    ]
    flag = shlex.quote(f"{column.name}={','.join(likely) or 'VALUE'}")
    return f"The column holds {listing(levels)}. Say which is the event, as in --event {flag}"
