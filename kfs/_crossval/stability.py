"""Decide whether a panel would survive another sample, and what could stand in for its columns."""

from collections.abc import Iterable, Sequence

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.matrix import read, sample_rows
from kfs._core.result import Stability
from kfs._crossval.fits import Resample
from kfs._crossval.folds import half_sample
from kfs._crossval.search import Choice, Search

CUTOFF = 0.7
STAND_IN_CORRELATION = 0.7
MOST_STAND_INS = 5
CELLS = 10_000_000


def resample(search: Search, choice: Choice, count: int) -> list[np.ndarray]:
    """Return the columns that are selected on each of `count` halves of the subjects."""
    rows, rng = np.arange(search.data.n_rows), np.random.default_rng(search.settings.seed)
    fits = [
        search.fit(
            Resample, choice, f"half{n + 1}", half_sample(search.data, rows, rng), choice.size
        )
        for n in range(count)
    ]
    return search.runner.run("Stability", fits)


def summarise(
    selections: Sequence[np.ndarray], search: Search, panel: Iterable[int], cutoff: float = CUTOFF
) -> Stability:
    """Stand-ins are found for the stable columns, and for those of `panel`."""
    data, groups = search.data, search.settings.feature_groups
    counts = np.bincount(np.concatenate(selections), minlength=len(data.names))
    frequencies = counts / len(selections)
    wanted = np.union1d(np.flatnonzero(frequencies >= cutoff), np.fromiter(panel, int))
    # The columns that had to be selected say nothing about stability.
    index = _stability_index(frequencies[~groups.required_columns], len(selections))
    return Stability(len(selections), frequencies, cutoff, index, _stand_ins(data, wanted))


def _stability_index(frequencies: np.ndarray, count: int) -> float:
    """Return 1 for identical selections, and about 0 for random ones.

    From Nogueira, Sechidis and Brown, "On the Stability of Feature Selection Algorithms".
    """
    share = frequencies.mean() if len(frequencies) else 0
    if share in (0, 1):
        return 1.0
    variance = count / (count - 1) * np.mean(frequencies * (1 - frequencies))
    return float(1 - variance / (share * (1 - share)))


def _stand_ins(data: Dataset, columns: np.ndarray) -> dict[int, list[tuple[int, float]]]:
    X, (n_rows, n_columns) = data.X, data.X.shape
    rows = sample_rows(n_rows, max(CELLS // n_columns, 200), np.random.default_rng(0))
    values = np.ma.masked_invalid(read(X, rows, np.arange(n_columns)))
    centred = (values - values.mean(axis=0)).filled(0)
    centred[:, np.isin(data.names, list(data.categories))] = 0  # their codes have no order
    centred[:, list(data.excluded)] = 0
    lengths = np.linalg.norm(centred, axis=0)
    centred /= np.where(lengths > 0, lengths, 1)
    found = {}
    for column in columns:
        correlations = centred[:, column] @ centred
        correlations[column] = 0
        nearest = np.argsort(-np.abs(correlations), kind="stable")[:MOST_STAND_INS]
        found[int(column)] = [
            (int(other), float(correlations[other]))
            for other in nearest
            if abs(correlations[other]) >= STAND_IN_CORRELATION
        ]
    return found
