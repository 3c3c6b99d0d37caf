"""Whether a panel would survive another sample, and what could stand in for its columns."""

from collections.abc import Sequence

import numpy as np

from kfs._core.dataset import Matrix
from kfs._core.matrix import read, sample_rows
from kfs._core.result import Result, Stability
from kfs._validation.folds import half_sample
from kfs._validation.search import Search

CUTOFF = 0.7
STAND_IN_CORRELATION = 0.7
MOST_STAND_INS = 5
CELLS = 10_000_000


def assess(search: Search, result: Result, count: int) -> Stability:
    """Select again, at the result's size or strength, on `count` halves of the subjects."""
    data, groups = search.data, search.settings.feature_groups
    choice = search.given._replace(size=result.panel.size)
    choice = choice if result.alpha is None else choice._replace(alpha=result.alpha)
    rng, strata = (
        np.random.default_rng(search.settings.seed),
        data.target.strata(np.arange(data.n_rows)),
    )
    fits = [
        search.fit(
            f"resample{n + 1}", choice, half_sample(strata, data.groups, rng), None, brief=True
        )
        for n in range(count)
    ]
    return summarise(
        [each.columns for each in search.runner.run("Stability", fits)],
        data.X,
        np.isin(data.names, list(data.categories)),
        panel=result.panel.model.columns.tolist(),
        always=groups.required[groups.of_column],
    )


def summarise(
    selections: Sequence[np.ndarray],
    X: Matrix,
    is_text: np.ndarray,
    cutoff: float = CUTOFF,
    panel: Sequence[int] = (),
    always: np.ndarray | None = None,
) -> Stability:
    """Stand-ins are found for the stable columns, and for those of `panel`.

    `always` masks the columns that had to be selected, which say nothing about stability.
    """
    frequencies = np.bincount(np.concatenate(selections), minlength=X.shape[1]) / len(selections)
    wanted = np.union1d(np.flatnonzero(frequencies >= cutoff), np.array(panel, int))
    index = _stability_index(
        frequencies if always is None else frequencies[~always], len(selections)
    )
    return Stability(len(selections), frequencies, cutoff, index, _stand_ins(X, wanted, is_text))


def _stability_index(frequencies: np.ndarray, count: int) -> float:
    """1 for identical selections, and about 0 for random ones.

    From Nogueira, Sechidis and Brown, "On the Stability of Feature Selection Algorithms".
    """
    share = frequencies.mean() if len(frequencies) else 0
    if share in (0, 1):
        return 1.0
    variance = count / (count - 1) * np.mean(frequencies * (1 - frequencies))
    return float(1 - variance / (share * (1 - share)))


def _stand_ins(
    X: Matrix, columns: np.ndarray, is_text: np.ndarray
) -> dict[int, list[tuple[int, float]]]:
    n_rows, n_columns = X.shape
    rows = sample_rows(n_rows, max(CELLS // n_columns, 200), np.random.default_rng(0))
    values = np.ma.masked_invalid(read(X, rows, np.arange(n_columns)))
    centred = (values - values.mean(axis=0)).filled(0)
    centred[:, is_text] = 0  # the codes of categories have no order to correlate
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
