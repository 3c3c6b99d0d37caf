"""Whether a panel would survive another sample, and what could stand in for its columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kfs._core.dataset import Matrix
from kfs._core.matrix import read, sample_rows
from kfs._core.result import Result, Stability
from kfs._core.settings import Goal
from kfs._validation.fits import Task
from kfs._validation.folds import half_sample, strata
from kfs._validation.search import Search

CUTOFF = 0.7
STAND_IN_CORRELATION = 0.7
MOST_STAND_INS = 5
CELLS = 10_000_000


def assess(search: Search, result: Result, count: int) -> Stability:
    """Select again, at the result's size or strength, on `count` halves of the subjects."""
    data, settings = search.data, search.settings
    if result.alpha is not None:
        settings = replace(settings, alpha=result.alpha)
    rng, goal = np.random.default_rng(settings.seed), Goal(result.panel.size, brief=True)
    classes = strata(data, np.arange(data.n_rows))
    tasks = [
        Task(f"resample{number + 1}", settings, goal, half_sample(classes, data.groups, rng))
        for number in range(count)
    ]
    selections = [np.asarray(each.columns) for each in search.runner.run("Stability", tasks)]
    is_text = np.isin(data.names, list(data.categories))
    return summarise(selections, data.X, is_text, panel=result.panel.model.columns.tolist())


def summarise(
    selections: Sequence[np.ndarray],
    X: Matrix,
    is_text: np.ndarray,
    cutoff: float = CUTOFF,
    panel: Sequence[int] = (),
) -> Stability:
    """Stand-ins are found for the stable columns, and for those of `panel`."""
    frequencies = np.bincount(np.concatenate(selections), minlength=X.shape[1]) / len(selections)
    wanted = np.union1d(np.flatnonzero(frequencies >= cutoff), np.array(panel, int))
    index = _stability_index(frequencies, len(selections))
    return Stability(len(selections), frequencies, cutoff, index, _stand_ins(X, wanted, is_text))


def _stability_index(frequencies: np.ndarray, count: int) -> float:
    """1 for identical selections, and about 0 for random ones.

    From Nogueira, Sechidis and Brown, "On the Stability of Feature Selection Algorithms".
    """
    share = frequencies.mean()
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
