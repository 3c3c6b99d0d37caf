"""Columns that restate the target, as against measurements that predict it well."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

import numpy as np

from kfs._checks.names import names_outcomes, words
from kfs._checks.profiles import HELD_CELLS, open_columns, ranks, wide_sample
from kfs._core.dataset import Dataset
from kfs._core.matrix import sample_rows

SLIPS = 0.08  # of the smaller side's rows: a copy may be wrong in so many
MOST_ROWS = 1000
FEW_VALUES = 10  # a number with more is a measurement, and a target with more is no class
MANY_PEERS = 8  # columns of one kind, such as genotypes or counts


def restating_columns(data: Dataset) -> dict[int, str]:
    """Why each such column is no measurement."""
    if data.n_rows < 12 or not data.target.values.size:
        return {}
    rows = _sample(data)
    columns, x = wide_sample(data.X, rows, open_columns(data, data.counted))
    if not len(columns):
        return {}
    table = _Columns(x, [data.names[column] for column in columns], data)
    found: dict[int, str] = {}
    values = data.target.values[rows].reshape(len(rows), -1).astype(float)
    for name, y in zip(_target_names(data), values.T, strict=True):
        for position, why in table.restating(y, name, bool(data.target.classes)):
            found.setdefault(int(columns[position]), why)
    return {} if len(found) == len(open_columns(data)) else dict(sorted(found.items()))


def restates(data: Dataset, name: str, values: np.ndarray, is_text: bool) -> bool:
    """The same question of one column from beside the table."""
    table = Dataset(
        np.c_[values, np.zeros(len(values))], (name, ""), data.target, {name: ()} if is_text else {}
    )
    return bool(restating_columns(table))


def _target_names(data: Dataset) -> tuple[str, ...]:
    width = data.target.values.size // data.n_rows
    return (data.target.names * width)[:width]


def _sample(data: Dataset) -> np.ndarray:
    """Rows of every class, however rare."""
    rng, strata = np.random.default_rng(0), data.target.strata(np.arange(data.n_rows))
    most = int(np.clip(HELD_CELLS // len(data.names), 200, MOST_ROWS))
    if data.n_rows <= most:
        return np.arange(data.n_rows)
    classes = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    each = max(most // len(classes), 5)
    return np.sort(np.concatenate([rows[sample_rows(len(rows), each, rng)] for rows in classes]))


class _Columns:
    def __init__(self, x: np.ndarray, names: list[str], data: Dataset) -> None:
        self.x, self.names, self.categories = x, names, data.categories
        self.is_text = np.array([name in data.categories for name in names])
        ordered = np.sort(x, axis=0)
        self.n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
        self.gaps = np.isnan(x).mean(axis=0)
        self.is_whole = ~self.is_text & ~(np.floor(ordered) < ordered).any(axis=0)

    def restating(self, y: np.ndarray, target: str, is_class: bool) -> Iterator[tuple[int, str]]:
        is_known = ~np.isnan(y)
        x, y = self.x if is_known.all() else self.x[is_known], y[is_known]
        distinct, codes = np.unique(y, return_inverse=True)
        if len(distinct) < 2:
            return
        if is_class or len(distinct) <= FEW_VALUES:
            yield from self._restating_classes(x, codes, target)
        if not is_class and len(distinct) > FEW_VALUES // 2:
            yield from self._restating_numbers(x, y, target)

    def _restating_classes(
        self, x: np.ndarray, y: np.ndarray, target: str
    ) -> Iterator[tuple[int, str]]:
        n_classes = y.max() + 1
        most = np.where(self.is_text, len(y) // 5, max(FEW_VALUES * 2 // 3, n_classes))
        discrete = np.flatnonzero((self.n_values <= most) & (self.n_values > 1))
        for at in discrete[_is_associated(x[:, discrete], y) | self.is_text[discrete]].tolist():
            is_known = ~np.isnan(x[:, at])
            table = _crossed(np.unique(x[is_known, at], return_inverse=True)[1], y[is_known])
            if self._is_coding(at, table, target):
                yield at, f"is another coding of {target!r}"
            elif (
                self._is_code(at) and not self._has_peers(at, target) and self._splits_alike(table)
            ):
                yield at, f"follows from {target!r}, or gives its class away"
        gapped = np.flatnonzero((self.gaps > 0) & (self.gaps < 1))
        is_usual = np.count_nonzero(self.gaps > 0.1) > max(MANY_PEERS, 0.3 * len(self.names))
        for at in gapped[_is_associated(np.isnan(x[:, gapped]).astype(float), y)].tolist():
            is_alone = not is_usual or self._is_named(at, target)
            if is_alone and self._splits_alike(_crossed(np.isnan(x[:, at]).astype(int), y)):
                yield at, f"is filled in for only some classes of {target!r}"

    def _restating_numbers(
        self, x: np.ndarray, y: np.ndarray, target: str
    ) -> Iterator[tuple[int, str]]:
        centred, truth = ranks(x) - 0.5, ranks(y[:, None])[:, 0] - 0.5
        products, lengths = truth @ centred, np.linalg.norm(centred, axis=0) * np.linalg.norm(truth)
        least = np.where(self.n_values > FEW_VALUES, 0.8, 0.4) * np.sqrt(1 - self.gaps)
        for at in np.flatnonzero((np.abs(products) > least * lengths) | self.is_text).tolist():
            is_known = ~np.isnan(x[:, at])
            own, known = x[is_known, at], y[is_known]
            if len(own) < 12 or not np.ptp(own) or not np.ptp(known):
                continue
            if self.is_text[at]:  # its levels have no order of their own
                if 5 * self.n_values[at] > len(own):
                    continue
                codes = np.unique(own, return_inverse=True)[1]
                own = np.array(
                    [np.median(known[codes == code]) for code in range(codes.max() + 1)]
                )[codes]
            elif products[at] < 0:
                own = -own
            is_binned = self.n_values[at] <= FEW_VALUES
            if is_binned and (self._has_peers(at, target) or _cuts_at_lulls(own, known)):
                continue
            if not is_binned and len(np.unique(known)) <= FEW_VALUES and not _are_close(own, known):
                continue
            if _rises_with(own, known, len(self.names)) or _are_close(own, known, 0.9995):
                yield at, f"is {target!r} {'in bins' if is_binned else 'on another scale'}"

    def _is_coding(self, at: int, table: np.ndarray, target: str) -> bool:
        """One level for each class. Among columns of its kind, only an exact copy counts."""
        slips = table.sum() - min(table.max(axis=0).sum(), table.max(axis=1).sum())
        if not self._has_peers(at, target):
            return (
                len(table.T) > 1 and slips <= SLIPS * _minority(table) and self._is_unlikely(table)
            )
        stem = _stem(self.names[at])
        has_twins = sum(_stem(name) == stem for name in self.names) > MANY_PEERS
        return not (slips or has_twins) and len(table.T) > 1 and self._is_unlikely(table)

    def _splits_alike(self, table: np.ndarray) -> bool:
        """Whether some of the levels are just some of the classes, but for a few slips."""
        for counts in (table, table.T):
            for own in counts.T:  # one class, and the levels that are mostly in it; or the reverse
                is_inside = 2 * own > counts.sum(axis=1)
                inside, outside = counts[is_inside].sum(), counts[~is_inside].sum()
                hits, missed = own[is_inside].sum(), own[~is_inside].sum()
                two = np.array([[hits, missed], [inside - hits, outside - missed]])
                smaller = min(inside, outside)
                if (
                    smaller
                    and two[0, 1] + two[1, 0] <= SLIPS * smaller
                    and self._is_unlikely(two, len(counts))
                ):
                    return True
        return False

    def _is_unlikely(self, table: np.ndarray, n_levels: int = 0) -> bool:
        """Among many columns, one would fit a few rows by chance."""
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        information = table[table > 0] @ np.log(table[table > 0] / expected[table > 0])
        return bool(information > np.log(len(self.names)) + 0.7 * (n_levels or len(table)) + 6)

    def _is_code(self, at: int) -> bool:
        return bool(self.is_text[at] or self.is_whole[at])

    def _is_named(self, at: int, target: str) -> bool:
        name = self.names[at]
        return names_outcomes(name) or (len(target) > 2 and words(target) in words(name).split())

    def _has_peers(self, at: int, target: str) -> bool:
        """Whether it is one of many columns of its kind, and so a measurement like them."""
        if self._is_named(at, target):
            return False
        if not self.is_text[at]:
            n_peers = np.count_nonzero(self.is_whole & (self.n_values > 1)) - 1
            return bool(self.is_whole[at] and n_peers >= max(MANY_PEERS, len(self.names) / 2))
        uses = Counter(level for levels in self.categories.values() for level in levels)
        levels = self.categories[self.names[at]]
        return len(self.categories) > MANY_PEERS and all(uses[level] > 2 for level in levels)


def _stem(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _crossed(levels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The counts of each level's rows in each class that occurs."""
    width = classes.max(initial=0) + 1
    counts = np.bincount(levels * width + classes, minlength=(levels.max(initial=0) + 1) * width)
    table = counts.reshape(-1, width)
    return table[:, table.any(axis=0)]


def _minority(table: np.ndarray) -> int:
    return int(table.sum() - table.sum(axis=0).max())


def _is_associated(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A quick screen: the class explains much of the column, or of its distance from the middle."""
    centred, classes = ranks(x) - 0.5, (y[:, None] == np.arange(y.max() + 1)).astype("f4")
    found = np.zeros(x.shape[1], bool)
    for z in (centred, np.abs(centred) - np.abs(centred).mean(axis=0)):
        explained = (np.square(classes.T @ z) / classes.sum(axis=0)[:, None]).sum(axis=0)
        found |= explained > 0.25 * np.square(z).sum(axis=0) + 1e-6
    return found


def _rises_with(x: np.ndarray, y: np.ndarray, n_columns: int) -> bool:
    """Whether `x` never falls as `y` rises, once a few slips are left out."""
    x = x[np.lexsort((x, y))]
    if np.count_nonzero(x[1:] < x[:-1]) > SLIPS * len(x):  # each fall needs a slip
        return False
    tails: list[float] = []  # of the longest subsequences that never fall
    for value in x.tolist():
        at = bisect_right(tails, value)
        tails[at : at + 1] = [value]
    varied = len(x) - max(np.unique(each, return_counts=True)[1].max() for each in (x, y))
    return bool(len(x) - len(tails) <= SLIPS * varied and varied > np.log(n_columns) + 6)


def _are_close(x: np.ndarray, y: np.ndarray, least: float = 0.0) -> bool:
    """By their correlation or, without `least`, by `y` being `x` rounded."""
    if not least:
        return bool(
            np.mean(np.abs(np.abs(x) - np.abs(y)) <= 1) > 1 - SLIPS and not _cuts_at_lulls(y, x)
        )
    x, y = (each / np.abs(each).max() for each in (x, y))
    return bool(np.corrcoef(x, y)[0, 1] > least and np.corrcoef(ranks(np.c_[x, y]).T)[0, 1] > 0.99)


def _cuts_at_lulls(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether `y` is thin where `x` changes: then `x` moves `y`, and is not cut from it."""
    ordered, counts = np.sort(y), np.unique(x, return_counts=True)[1]
    widths = np.minimum(counts[:-1], counts[1:]) // 4
    cuts, widths = np.cumsum(counts)[:-1][widths > 1], widths[widths > 1]
    below, at, above = (
        ordered[cuts + (shift + 1) * widths] - ordered[cuts + (shift - 1) * widths]
        for shift in (-2, 0, 2)
    )
    return bool(at.sum() > 1.5 * np.maximum(below, above).sum() > 0)
