"""Signs that a score will flatter. They only warn, and change nothing that is learned."""

import re
from collections import Counter

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import euclidean_distances

from kfs._core.dataset import Dataset
from kfs._core.errors import listing
from kfs._core.matrix import read, sample_rows
from kfs._core.result import Result
from kfs._core.settings import Settings

CELLS = 5_000_000  # how much of the table is looked at
_REPLICATE_ID = re.compile(r"(.+)[-_.:/ ][A-Za-z]{0,9}\d*")


def suspicions(data: Dataset, ids: np.ndarray | None = None) -> list[str]:
    found = []
    if leaks := _leaking_columns(data):
        found.append(
            f"{listing(leaks, 10)} {'gives' if len(leaks) == 1 else 'give'} the target away, "
            "wholly or in part. A column that comes from the target, or isn't known when "
            "predicting, flatters the score: leave it out with --drop."
        )
    is_guarded = data.groups is not None or data.time is not None
    if not is_guarded and (evidence := _repeated_ids(ids) or _repeated_rows(data)):
        found.append(
            f"Rows look like repeats: {evidence}. Repeats on both sides of a split flatter "
            "the score. If a subject has several rows, name its column with --group."
        )
    return found


def result_warnings(data: Dataset, settings: Settings, result: Result) -> list[str]:
    return _unpredicted_classes(data, result) + _strength_warnings(settings, result)


def _unpredicted_classes(data: Dataset, result: Result) -> list[str]:
    target = data.target
    if not all(len(fold.columns) for fold in result.folds):
        return []
    predicted = set(result.decisions(target).tolist()) if target.classes else set()
    missed = [label for code, label in enumerate(target.classes) if code not in predicted]
    message = (
        f"No held-out row was predicted as {listing(missed)}, so accuracy says little. Judge by "
        "AUC and use the probabilities, or set --sensitivity or --class-weight balanced."
    )
    return [message] if missed else []


def _strength_warnings(settings: Settings, result: Result) -> list[str]:
    if result.alpha is None:
        return []
    if result.sparse_rate == 0 and settings.penalty.startswith("l21"):
        return [
            f"At alpha {result.alpha:g} no row became zero, so no column can be dropped. "
            "Raise --alpha, or ask for an exact number with -k."
        ]
    if result.panel.size == 1 and result.sparse_rate > 0:
        return [f"At alpha {result.alpha:g} only one column is left. Lower --alpha for more."]
    return []


def _leaking_columns(data: Dataset) -> list[str]:
    rng, n_columns = np.random.default_rng(0), len(data.names)
    rows = sample_rows(data.n_rows, int(np.clip(CELLS // n_columns, 100, 1000)), rng)
    shuffled = rng.permutation(len(rows))  # so that a sort leaves tied values in no telling order
    x = _filled(read(data.X, rows, np.arange(n_columns)))[shuffled]
    y, target = data.target.values[rows][shuffled], data.target
    n_levels = np.array([len(data.categories.get(name, ())) for name in data.names])
    leaks = np.zeros(n_columns, bool)
    for values in np.atleast_2d(y.T):
        if not target.classes and len(np.unique(values)) > 2:
            leaks |= _follows_number(x, values)
        else:
            leaks |= _follows_class(x, np.unique(values, return_inverse=True)[1], n_levels)
    leaks[_determining_text(data, np.flatnonzero(n_levels))] = True
    return [data.names[column] for column in np.flatnonzero(leaks & (np.ptp(x, axis=0) > 0))]


def _determining_text(data: Dataset, columns: np.ndarray) -> np.ndarray:
    """Text columns whose rows of one level all share a class. Many levels need many rows."""
    if not (len(columns) and data.target.classes):
        return columns[:0]
    rng = np.random.default_rng(0)
    rows = sample_rows(data.n_rows, int(np.clip(CELLS // len(columns), 1000, 50_000)), rng)
    shuffled = rng.permutation(len(rows))  # the file may be sorted by class
    x, y = read(data.X, rows, columns)[shuffled], data.target.values[rows][shuffled]
    order = np.argsort(x, axis=0, kind="stable")
    is_pair = np.diff(np.take_along_axis(x, order, axis=0), axis=0) == 0
    by_chance = is_pair.sum(axis=0) * (1 - np.square(np.bincount(y) / len(y)).sum())
    disagreeing = (is_pair & (np.diff(y[order], axis=0) != 0)).sum(axis=0)
    return columns[(by_chance >= 15) & (disagreeing <= 0.05 * by_chance)]


def _follows_number(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    ranks, target = rankdata(x, axis=0) - (len(y) + 1) / 2, rankdata(y) - (len(y) + 1) / 2
    lengths = np.linalg.norm(ranks, axis=0) * np.linalg.norm(target)
    return (np.abs(target @ ranks) > 0.99 * lengths) & (len(y) >= 15)


def _follows_class(x: np.ndarray, y: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    """Columns that sort the rows into their classes, and those that the class determines."""
    counts = np.bincount(y)
    by_chance, fewest = len(y) - (counts**2).sum() / len(y), len(counts) - 1
    if by_chance < fewest + 12:  # among many columns, one would fit so few rows by luck
        return np.zeros(x.shape[1], bool)
    changes = np.count_nonzero(np.diff(y[np.argsort(x, axis=0, kind="stable")], axis=0), axis=0)
    allowed = np.maximum(fewest + 0.05 * (by_chance - fewest), np.minimum(n_levels, by_chance / 4))
    one_row_of = np.unique(y, return_index=True)[1]
    is_determined = (x == x[one_row_of][y]).all(axis=0) & ((x != x[0]).sum(axis=0) >= 5)
    return (changes <= allowed) | is_determined


def _repeated_ids(ids: np.ndarray | None) -> str:
    if ids is None:
        return ""
    ids = ids[:100_000]
    if (n_distinct := len(set(ids))) <= 0.9 * len(ids):
        return f"{len(ids):,} rows have only {n_distinct:,} different ids"
    matches = [match for text in ids if (match := _REPLICATE_ID.fullmatch(str(text)))]
    stems = Counter(match[1] for match in matches)
    if len(matches) < len(ids) or not 8 <= len(stems) <= len(ids) / 2:
        return ""
    stem = stems.most_common(1)[0][0]
    examples = [match[0] for match in matches if match[1] == stem][:2]
    return (
        f"ids such as {listing(examples)} fall into {len(stems):,} sets "
        "(--group-pattern takes the subject from part of an id)"
    )


def _repeated_rows(data: Dataset) -> str:
    """Look for rows much closer to their nearest neighbour than to their 30th."""
    rng = np.random.default_rng(0)
    columns = sample_rows(len(data.names), 500, rng)
    x = _filled(read(data.X, sample_rows(data.n_rows, CELLS // 500, rng), columns))
    # Rows agree on a column with few values by chance.
    x = x[:, [len(np.unique(column[:200])) > 5 for column in x.T]]
    far = min(30, len(x) // 2)
    if far < 5 or not x.shape[1]:
        return ""
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    distances = np.sort(euclidean_distances(x[sample_rows(len(x), 300, rng)], x), axis=1)
    expected = far ** (-1 / x.shape[1])  # the ratio for rows spread evenly
    share = np.mean(distances[:, 1] < 0.25 * expected * distances[:, far])
    return f"{share:.0%} of them have a near-copy" if share > 0.3 else ""


def _filled(x: np.ndarray) -> np.ndarray:
    values = np.ma.masked_invalid(x)
    return np.where(np.isnan(x), values.mean(axis=0).filled(0), x)
