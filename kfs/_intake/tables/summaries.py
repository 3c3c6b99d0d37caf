"""Find rows of means, deviations and totals, which people put under a table or some of its rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from kfs._core.errors import listing
from kfs._intake.tables.header import Row

_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sums?|summe|gesamt|totale|totaal|合计|合計", re.I)
_CLEAR = (
    rf"{_TOTAL.pattern}|means?|averages?|avg|medians?|geomean|variance|count|m(?:in|ax)imum|"
    r"st(?:andar)?d?[ ._]*(?:dev(?:iation)?|err(?:or)?)|mittelwert|standardabweichung|"
    r"moyenne|[ée]cart[- ]type|promedio|gemiddelde|平均值?"
)
_SHORT = r"std|s\.?d|s\.?e\.?m?|%? ?(?:cv|rsd) ?%?|min|max|n|var|range|iqr|q[13]|(?:25|50|75)%"
_WORD = re.compile(
    rf"(?:(?:grand|overall|column|group|geometric) )?(?:(?P<clear>{_CLEAR})|{_SHORT})\.?"
    r"(?: ?(?:±|\+/-) ?\w+)?(?: ?\(.*\))?:?",
    re.IGNORECASE,
)
_MOST_ROWS = 100


def n_last_summaries(names: Sequence[str]) -> int:
    """Return how many of the last rows sum up the others, by the names of all."""
    last = list(takewhile(_WORD.fullmatch, reversed(names)))
    return len(last) if _is_clear(last) and len(set(names)) > len(names) / 2 else 0


def _is_clear(names: Sequence[str]) -> bool:
    """`SD`, `Max` or `N` with no other such word beside it may be a name."""
    return any(word and word["clear"] for word in map(_WORD.fullmatch, names))


def without_summaries(
    rows: Iterator[Row], source: str, sample: Sequence[Row], notes: list[str], are_features: bool
) -> Iterator[Row]:
    """`sample` has the first rows of data, which show what the columns at the edges hold.

    Rows that `are_features` may well be named `Mean`, so only a last one of totals goes.
    """
    width = len(sample[0].cells) if sample else 0
    edges = dict.fromkeys([*range(width)[:3], *range(width)[-2:]])
    held = {at: [row.cells[at].strip() for row in sample] for at in edges}
    # In a column of levels, `total` may be one: only the table's end can show that it isn't.
    levels = {at: set[str]() for at, texts in held.items() if _are_levels(texts)}
    numbered = {at for at, texts in held.items() if 2 * _n_numbered(texts) > len(texts)}
    run: list[tuple[Row, int]] = []
    skipped: list[str] = []

    def settle(is_end: bool) -> Iterator[Row]:
        names = [row.cells[at].strip() for row, at in run]
        is_clear = _is_clear(names)
        for (row, at), name in zip(run, names, strict=True):
            is_level = at in levels and (not is_end or name in levels[at] or names.count(name) > 1)
            is_value = name[0].isdigit() and any(text.endswith("%") for text in held[at][:3])
            is_unlike = is_end and at in numbered and not name[-1].isdigit()
            is_feature = are_features and not (is_end and _TOTAL.fullmatch(name))
            if (is_clear or is_unlike) and not (is_level or is_value or is_feature):
                skipped.append(name)
            else:
                levels.get(at, set()).add(name)
                yield row
        run.clear()

    for row in rows:
        at = _word_position(row.cells, edges)
        if run and (at is None or len(run) == _MOST_ROWS):
            yield from settle(is_end=False)
        if at is None:
            yield row
        else:
            run.append((row, at))
    yield from settle(is_end=True)
    if skipped:
        notes.append(summary_note(source, skipped))


def summary_note(source: str, names: Sequence[str]) -> str:
    return f"Left out the rows of {source} that sum up others: {listing(names, 12)}."


def _word_position(row: list[str], edges: Iterable[int]) -> int | None:
    for at in edges:
        is_numbered = len(row[at]) > 2 and row[at][-1].isdigit()  # most cells are, and Q1 isn't
        if not is_numbered and _WORD.fullmatch(row[at].strip()):
            return at
    return None


def _are_levels(texts: list[str]) -> bool:
    others = [text for text in texts if text and not _WORD.fullmatch(text)]
    return 2 * _n_numbered(others) <= len(others) and 2 * len(set(others)) <= len(texts)


def _n_numbered(texts: list[str]) -> int:
    return sum(any(map(str.isdigit, text)) for text in texts)
