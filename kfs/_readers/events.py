"""Reading which rows of a survival table had the event."""

import re
import shlex

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._readers import cells
from kfs._readers.columns import Column

_EVENT_WORD = re.compile(r"dead|died|death|deceased|relapse|recur|progress|event|fail|^2$")
_NEGATION = re.compile(r"\b(no|not|non|without)\b|free")


def marked_events(column: Column, value: str, notes: list[str], warnings: list[str]) -> np.ndarray:
    """1 where the column has `value`, or one of a list of them; 0 elsewhere; NaN for a gap."""
    codes, texts = column.distinct
    keys = [cells.loose(text) for text in texts]
    asked = [value] if cells.loose(value) in keys else value.split(",")
    events = set(map(cells.loose, asked))
    gaps = cells.NUMBER_GAPS if column.is_numeric else cells.TEXT_GAPS
    levels = sorted(text for text in texts if text not in gaps)
    if absent := [text for text in asked if cells.loose(text) not in map(cells.loose, levels)]:
        source = column.place(0).rpartition(", ")[0]
        raise InputError(
            f"--event: no row of {source} has {listing(absent)} in {column.name!r}, which holds "
            f"{listing(levels, 10) or 'nothing'}. Name the value that marks the event."
        )
    censored = [text for text in levels if cells.loose(text) not in events]
    meaning = f"In {column.name!r}, the event is {listing(asked)}"
    if len(set(map(cells.loose, censored))) > 1:
        warnings.append(
            f"{meaning}, and {listing(censored, 10)} all count as censored. "
            "If one of them means that the outcome is unknown, pass it to --na."
        )
    elif censored:
        notes.append(f"{meaning}, and {censored[0]!r} is censored.")
    flags = [np.nan if t in gaps else key in events for t, key in zip(texts, keys, strict=True)]
    return np.array(flags, dtype=np.float64)[codes]


def advice(column: Column) -> str:
    """For a column that isn't coded 0 and 1. The likely value is offered, and never assumed."""
    levels = sorted(column.counts)
    likely = [
        text
        for text, key in zip(levels, map(cells.loose, levels), strict=True)
        if _EVENT_WORD.search(key) and not _NEGATION.search(key)
    ]
    flag = shlex.quote(f"{column.name}={','.join(likely) or 'VALUE'}")
    return f"The column holds {listing(levels)}. Say which is the event, as in --event {flag}"
