"""95% intervals for scores. docs/evidence.md says how they are made, and what they cover."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from kfs._core.dataset import Dataset
from kfs._core.result import NO_INTERVAL, Interval, Score
from kfs._core.settings import Metric
from kfs._evidence.metrics import metric_name, score

LEVEL = 0.95
# In cross-validation each row also trains the other folds, which multiplies a score's variance by
# about this much. A score of labels has more noise of its own. `bench_evidence.py coverage` checks.
SHARED_TRAINING, SHARED_TRAINING_OF_LABELS = 1.8, 1.45
# Over all the folds, for our own metrics and for scikit-learn's far slower scorers. They give only
# a variance, which needs few.
RESAMPLES, RESAMPLES_OF_SCORERS = 350, 120
MOST_ROWS = 3000  # of a fold. A larger one's variance is scaled from a sample of its subjects
_SHARE = re.compile(r"accuracy|roc_auc|concordance|precision|recall|^f1|jaccard")
_LOSS = re.compile(r"^(neg_|r2|d2_|explained)")  # how far it falls short of 0, or of 1

# One fold's test rows, and a model's outputs for them.
Tested = tuple[np.ndarray, np.ndarray]


class Bootstrap:
    """Resamples the subjects within each fold, the same way for every model and metric."""

    def __init__(self, data: Dataset, folds: Sequence[np.ndarray], seed: int = 0) -> None:
        self._data, self._folds, self._seed = data, folds, seed
        rows = np.concatenate(folds)
        subjects = rows if data.groups is None else data.groups[rows]
        strata = data.target.strata(rows)
        self._n_rows, self._n_subjects = len(rows), len(np.unique(subjects))
        self._n_rarest = min(len(np.unique(subjects[strata == each])) for each in np.unique(strata))
        self._draws: dict[tuple[Metric, int], list[tuple[float, np.ndarray]]] = {}
        self._seen: list[Sequence[np.ndarray]] = []  # keeps the ids in `_draws` alive

    def score(self, metric: Metric, outputs: Sequence[np.ndarray]) -> Score:
        """`outputs` has an array for each fold."""
        folds, draws = zip(*self._resampled(metric, outputs), strict=True)
        found = Score.of(metric_name(metric), folds)
        return self._bounded(found, self._variance(found, draws), self._n_subjects - 1)

    def difference(
        self, metric: Metric, outputs: Sequence[np.ndarray], others: Sequence[np.ndarray]
    ) -> Score:
        """The first model's score less the second's, paired by subject."""
        pairs = zip(self._resampled(metric, outputs), self._resampled(metric, others), strict=True)
        folds, draws = zip(*((a - b, many - more) for (a, many), (b, more) in pairs), strict=True)
        found = Score.of(metric_name(metric), folds)
        half = quantile(self._n_subjects - 1) * float(np.sqrt(self._variance(found, draws)))
        return replace(found, interval=(found.mean - half, found.mean + half))

    def from_folds(self, found: Score) -> Score:
        """For a score whose rows' outputs weren't kept: Nadeau and Bengio's corrected t."""
        n = np.isfinite(found.folds).sum()
        if n < 2:
            return found
        return self._bounded(found, found.standard_error**2 * (1 + n / (n - 1)), n - 1)

    def _variance(self, found: Score, draws: Sequence[np.ndarray]) -> float:
        """What other test rows would change, plus what other training rows would."""
        spreads = [
            np.nanvar(each, ddof=1) if np.isfinite(each).sum() > 1 else np.nan
            for fold, each in zip(found.folds, draws, strict=True)
            if np.isfinite(fold)
        ]
        between = found.standard_error**2
        known = [spread for spread in spreads if np.isfinite(spread)]
        testing = float(np.mean(known)) / len(spreads) if known else between
        if len(self._folds) == 1:  # an outside cohort, which scores one fixed model
            return testing if known else np.nan
        # Each row also trains the other folds, which can double the variance.
        return testing + max(testing, between)

    def _resampled(
        self, metric: Metric, outputs: Sequence[np.ndarray]
    ) -> list[tuple[float, np.ndarray]]:
        """For each fold, its score, and how resampling moves it."""
        key = (metric, id(outputs))
        if key not in self._draws:
            self._seen.append(outputs)
            self._draws[key] = [
                (score(metric, self._data, *fold), self._moves(metric, fold, number))
                for number, fold in enumerate(zip(self._folds, outputs, strict=True))
            ]
        return self._draws[key]

    def _moves(self, metric: Metric, fold: Tested, number: int) -> np.ndarray:
        (rows, outputs), data = fold, self._data
        total = RESAMPLES if metric in data.target.metrics else RESAMPLES_OF_SCORERS
        rng, count = np.random.default_rng([self._seed, number]), max(total // len(self._folds), 10)
        subjects = np.arange(len(rows)) if data.groups is None else data.groups[rows]
        rows_of, n_subjects = _rows_of_subjects(subjects)
        if n_subjects < 2:
            return np.full(count, np.nan)
        n_drawn = int(np.clip(n_subjects * MOST_ROWS // len(rows), 2, n_subjects))
        draws = (rows_of(rng.integers(n_subjects, size=n_drawn)) for _ in range(count))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a resample on which the metric is undefined
            scores = np.array([_score_or_nan(metric, data, rows[at], outputs[at]) for at in draws])
        # The m-out-of-n bootstrap, which `scipy.stats.bootstrap` lacks, with Bessel's correction.
        return scores * np.sqrt(n_drawn / (n_subjects - 1))

    def _bounded(self, found: Score, variance: float, freedom: int) -> Score:
        """An interval that stays within the values that the metric can take."""
        mean, z = found.mean, quantile(freedom)
        if not np.isfinite(mean + variance + z):
            return found
        half, best = z * float(np.sqrt(variance)), float(not found.metric.startswith("neg_"))
        is_share = bool(_SHARE.search(found.metric)) and 0 <= mean <= 1
        if is_share and mean in (0, 1):  # it has no spread, and is as sure as its rarest class
            interval = wilson(mean, self._n_rarest, z)
        elif is_share and variance > 1e-12:
            interval = wilson(mean, min(mean * (1 - mean) / variance, self._n_rows), z)
        elif _LOSS.search(found.metric) and mean < best:
            factor = float(np.exp(min(half / (best - mean), 10)))  # a loss is skewed
            interval = best - (best - mean) * factor, best - (best - mean) / factor
        else:
            interval = mean - half, mean + half
        return replace(found, interval=interval)


def wilson(share: float, trials: float, z: float = 1.959963984540054) -> Interval:
    """Wilson's interval. SciPy's takes only whole numbers of trials."""
    if not trials > 0:
        return NO_INTERVAL
    centre = share + z * z / (2 * trials)
    half = z * np.sqrt(share * (1 - share) / trials + (z / (2 * trials)) ** 2)
    low, high = np.array([centre - half, centre + half]) / (1 + z * z / trials)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def share_interval(hits: np.ndarray, subjects: np.ndarray | None) -> Interval:
    """For the share of true values, which count for less where a subject's rows agree."""
    if not len(hits):
        return NO_INTERVAL
    share, trials = float(hits.mean()), float(len(hits))
    if subjects is not None:
        codes = np.unique(subjects, return_inverse=True)[1]
        variance = np.square(np.bincount(codes, hits - share)).sum() / len(hits) ** 2
        trials = min(trials, share * (1 - share) / variance) if variance else codes.max() + 1
    return wilson(share, trials)


def quantile(freedom: float) -> float:
    """Of Student's t."""
    return float(stdtrit(min(freedom, 1e9), (1 + LEVEL) / 2))


def units(
    n_rows: int, subjects: np.ndarray | None, time: np.ndarray | None, n_blocks: int
) -> np.ndarray:
    """For each row, its independent unit, from 0: its subject, or a block of those along time."""
    codes = np.arange(n_rows) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    if time is None:
        return codes
    middles = np.bincount(codes, time) / np.bincount(codes)
    blocks = np.searchsorted(np.sort(middles), middles) * n_blocks // len(middles)
    return np.unique(blocks, return_inverse=True)[1][codes]


def _score_or_nan(metric: Metric, data: Dataset, rows: np.ndarray, outputs: np.ndarray) -> float:
    try:
        return score(metric, data, rows, outputs)
    except ValueError:  # scikit-learn's scorers refuse a resample that lacks a class
        return np.nan


def _rows_of_subjects(subjects: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """A function from subjects, numbered from 0, to all their rows; and the number of subjects."""
    order, sizes = np.argsort(subjects, kind="stable"), np.unique(subjects, return_counts=True)[1]
    ends = np.cumsum(sizes)

    def rows_of(drawn: np.ndarray) -> np.ndarray:
        shifts = np.repeat(ends[drawn] - np.cumsum(sizes[drawn]), sizes[drawn])
        return order[np.arange(len(shifts)) + shifts]

    return rows_of, len(sizes)
