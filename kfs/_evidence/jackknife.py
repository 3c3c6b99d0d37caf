"""Make intervals for any metric's mean over the folds, and for one model's lead over another."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.evidence import Baseline
from kfs._core.result import Score
from kfs._core.settings import Metric
from kfs._evidence import intervals
from kfs._evidence.intervals import quantile, wilson
from kfs._evidence.metrics import fold_score, metric_name

# How many parts are left out in turn, over all the folds. scikit-learn's scorers are far slower.
PARTS, PARTS_FOR_SCORERS = 150, 60
TIME_BLOCKS = 4  # in each fold, and twice that in an outside cohort
MOST_ROWS = 2000  # of a fold. A larger one's variance is scaled from a sample of its subjects
_OF_LABELS = re.compile(r"accuracy|(?<!average_)precision|recall|^f1|jaccard")
_SHARE = re.compile(rf"{_OF_LABELS.pattern}|precision|roc_auc|concordance")
_LOSS = re.compile(r"^(neg_|(robust_)?r2|d2_|explained)")  # how far it falls short of 0, or of 1


class Scored(NamedTuple):
    """These are one model's folds, scored by one metric."""

    metric: str
    folds: np.ndarray
    moves: list[np.ndarray]  # for each fold: their squares sum to the variance of its score
    weights: np.ndarray  # of the folds

    @property
    def score(self) -> Score:
        return Score.of(self.metric, self.folds, self.weights)

    def __sub__(self, other: "Scored") -> "Scored":
        pairs = zip(self.moves, other.moves, strict=True)
        return self._replace(folds=self.folds - other.folds, moves=[a - b for a, b in pairs])


class Jackknife:
    """It leaves out each subject of a fold in turn, or each part of them, the same for
    every model.
    """

    def __init__(
        self,
        data: Dataset,
        folds: Sequence[np.ndarray],
        cutoffs: Sequence[float] = (),
        guesses: Sequence[np.ndarray | None] = (),
    ) -> None:
        """`folds` has the held-out rows. Each fold may have a cut-off, and a guess to beat."""
        self._data, self._folds = data, folds
        self._cutoffs: Sequence[float | None] = [*cutoffs] or [None] * len(folds)
        self._guesses = [*guesses] or [None] * len(folds)
        self._is_cohort = len(folds) == 1  # then one fixed model is scored
        rows = np.concatenate(folds)
        subjects = rows if data.groups is None else data.groups[rows]
        strata = data.target.strata(rows)
        # Holding a row out again averages the split's luck away, and adds no new row.
        self._n_rows = len(np.unique(rows))
        self._n_repeats, self._n_subjects = len(rows) / self._n_rows, len(np.unique(subjects))
        self._n_rarest = min(len(np.unique(subjects[strata == each])) for each in np.unique(strata))

    def scored(self, metric: Metric, outputs: Sequence[np.ndarray]) -> Scored:
        """`outputs` has an array for each fold."""
        folds = list(zip(self._folds, outputs, self._guesses, self._cutoffs, strict=True))
        scores, weights = np.array([fold_score(metric, self._data, *fold) for fold in folds]).T
        moves = [self._moves(metric, *fold) for fold in folds]
        return Scored(metric_name(metric), scores, moves, weights)

    def score(self, scored: Scored) -> Score:
        return self._bounded(scored.score, self._variance(scored), self._freedom(scored))

    def lead(self, scored: Scored, other: Scored) -> Score:
        """Return the first model's score less the second's, paired by subject."""
        difference = scored - other
        found = difference.score
        half = quantile(self._freedom(difference)) * float(np.sqrt(self._variance(difference)))
        return replace(found, interval=(found.mean - half, found.mean + half))

    def compare(self, own: Mapping[str, Scored], other: Mapping[str, Scored]) -> Baseline:
        """Give another model's scores, and the first one's lead. Both are by metric."""
        return Baseline(
            {name: self.score(each) for name, each in other.items()},
            {name: self.lead(own[name], each) for name, each in other.items()},
        )

    def from_folds(self, found: Score) -> Score:
        """Use Nadeau and Bengio's corrected t, for a score whose rows' outputs weren't kept."""
        n = np.isfinite(found.folds).sum() / self._n_repeats
        if n < 2:
            return found
        return self._bounded(found, found.std**2 / (n - 1) * (1 + n / (n - 1)), round(n) - 1)

    def _freedom(self, scored: Scored) -> int:
        """Along time even the blocks may be alike, so little more than the folds count."""
        if self._data.time is None:
            return self._n_subjects - 1
        most = 2 * TIME_BLOCKS - 1 if self._is_cohort else int(np.isfinite(scored.folds).sum()) + 1
        return min(self._n_subjects - 1, most)

    def _variance(self, scored: Scored) -> float:
        """Return what other test rows would change, raised for what other training rows would."""
        is_defined, found = np.isfinite(scored.folds), scored.score
        known = [
            np.nansum(np.square(share * moves))
            for moves, share in zip(scored.moves, found.shares, strict=True)
            if share and np.isfinite(moves).sum() > 1
        ]
        n_folds = is_defined.sum() / self._n_repeats
        between = found.std**2 / max(n_folds - 1, 1)
        if self._is_cohort:
            return known[0] if known else np.nan
        testing = float(np.mean(known)) / n_folds if known else between
        if self._data.time is not None:  # no two folds train on each other's test rows
            return max(testing, between)
        is_of_labels = _OF_LABELS.search(scored.metric)
        factor = intervals.SHARED_TRAINING_OF_LABELS if is_of_labels else intervals.SHARED_TRAINING
        return max(factor * testing, between)

    def _moves(
        self, metric: Metric, rows: np.ndarray, outputs: np.ndarray, *of_fold: Any
    ) -> np.ndarray:
        data, rng = self._data, np.random.default_rng(0)
        subjects, time = (None if each is None else each[rows] for each in (data.groups, data.time))
        units = intervals.units(len(rows), subjects, time, TIME_BLOCKS * (1 + self._is_cohort))
        n_units = units.max() + 1
        n_sampled = n_units if time is not None else max(n_units * MOST_ROWS // len(rows), 20)
        units = rng.permutation(n_units)[units]
        is_sampled = units < n_sampled
        total = PARTS if metric in data.target.metrics else PARTS_FOR_SCORERS
        n_sampled = min(n_sampled, n_units)
        n_parts = min(n_sampled, max(int(total * self._n_repeats) // len(self._folds), 10))
        if n_parts < 2:
            return np.full(1, np.nan)
        rows, outputs, parts = rows[is_sampled], outputs[is_sampled], units[is_sampled] % n_parts
        others = (parts != part for part in range(n_parts))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of rows on which the metric is undefined
            scores = np.array(
                [self._score(metric, rows[at], outputs[at], *of_fold) for at in others]
            )
            moves = scores - np.nanmean(scores)
        return moves * np.sqrt((n_parts - 1) / n_parts * n_sampled / n_units)

    def _score(self, metric: Metric, rows: np.ndarray, outputs: np.ndarray, *of_fold: Any) -> float:
        try:
            return fold_score(metric, self._data, rows, outputs, *of_fold)[0]
        except ValueError:  # scikit-learn's scorers refuse rows that lack a class
            return np.nan

    def _bounded(self, found: Score, variance: float, freedom: int) -> Score:
        """Return an interval that stays within the values that the metric can take."""
        mean, z = found.mean, quantile(freedom)
        if not np.isfinite(mean + variance + z):
            return found
        half, best = z * float(np.sqrt(variance)), float(not found.metric.startswith("neg_"))
        is_share = bool(_SHARE.search(found.metric)) and 0 <= mean <= 1
        if is_share and mean in (0, 1):  # it has no spread, and is as sure as its rarest class
            interval = wilson(mean, self._n_rarest, z)
        elif is_share and variance > 1e-12:
            interval = wilson(mean, min(mean * (1 - mean) / variance, self._n_rows), z)
        elif best and half < 1e-6:  # rounding, as for a constant guess
            interval = mean, mean
        elif _LOSS.search(found.metric) and mean < best:
            factor = float(np.exp(min(half / (best - mean), 10)))  # a loss is skewed
            interval = best - (best - mean) * factor, best - (best - mean) / factor
        else:
            interval = mean - half, mean + half
        return replace(found, interval=interval)
