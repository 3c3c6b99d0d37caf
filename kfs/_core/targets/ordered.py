"""Grades are classes with an order, which one score passes through in turn."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from kfs._core.errors import listing
from kfs._core.targets.base import Encoded, MetricFunction, Target, Weights
from kfs._core.targets.classification import Classification
from kfs._core.targets.survival import concordance


@dataclass(frozen=True)
class Ordered(Classification):
    """Networks learn the grades' normal scores, and proportional odds give the probabilities."""

    order: tuple[int, ...] = ()
    is_inferred: bool = False

    family, link = "ordered", "cumulative_logit"
    is_least_squares = True
    reported = ("concordance", *Classification.reported)
    proper_metric = "neg_ranked_probability_score"

    @property
    def grades(self) -> tuple[int, ...]:
        return self.order

    @property
    def network_width(self) -> int:
        return 1

    @property
    def freedom(self) -> int:
        return 1

    def levels(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's grade, from 0."""
        return np.argsort(self.order)[self.values[rows]]

    def family_notes(self, row_names: Sequence[object] | np.ndarray) -> list[str]:
        lowest, *_, highest = (self.classes[at] for at in self.order)
        if not self.is_inferred:
            return [
                f"The grades are in the order {listing(self.classes[at] for at in self.order)}."
            ]
        return [
            f"The columns follow the order of {self.names[0]!r}, from {lowest} to {highest}, so "
            "the family is ordered: its classes are taken as grades. --family overrides that."
        ]

    def encode(self, rows: np.ndarray) -> Encoded:
        return Encoded(normal_scores(self.levels(rows))[:, None].astype("f4"))

    def residual(self, y: np.ndarray, outputs: Callable[[], np.ndarray]) -> float:
        return min(1.0, float(np.sqrt(np.mean(np.square(outputs() - y)))))

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return Target.constant_output(self, y, weights)

    def bias_step(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return Target.bias_step(self, outputs, y, weights)

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return Target.loss(self, outputs, y, weights)

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        return Target.output_gradient(ops, outputs, y, weights)

    def to_link(
        self,
        encoded: Encoded,
        rows: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        shrinkage: float = 1.0,
    ) -> tuple[np.ndarray | float, np.ndarray | float]:
        levels = self.levels(rows)
        slope = proportional_odds(outputs / shrinkage, levels, weights, penalty=0.01).clip(0)
        biases = self.thresholds(outputs @ slope, levels, weights)
        return np.full(len(biases), slope), biases

    def thresholds(self, scores: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the biases with which the chances of passing each grade average to the
        frequencies.
        """
        counts = np.bincount(levels, weights, self.n_outputs).clip(0.1)
        passing = 1 - np.cumsum(counts)[:-1] / counts.sum()
        biases, step = np.zeros(len(passing)), np.abs(scores).max() + 20
        for _ in range(40):  # bisection
            is_low = np.average(expit(scores[:, None] + biases), 0, weights) < passing
            biases, step = biases + np.where(is_low, step, -step) / 2, step / 2
        return biases

    @property
    def ranking_metric(self) -> str:
        return "concordance"

    @property
    def headline(self) -> tuple[str, ...]:
        return ()

    @property
    def metrics(self) -> Mapping[str, MetricFunction]:  # type: ignore[override]
        level = np.argsort(self.order)

        def by_mean_grade(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
            return concordance(np.ones(len(y)), -level[y], outputs @ level, weights)

        def ranked_score(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
            below = np.cumsum(outputs[:, self.order], axis=1)[:, :-1]
            misses = below - (level[y, None] <= np.arange(len(level) - 1))
            return -np.average(np.square(misses).mean(axis=1), weights=weights)

        own = {"concordance": by_mean_grade, self.proper_metric: ranked_score}
        return Classification.metrics | own


def normal_scores(levels: np.ndarray) -> np.ndarray:
    """Return the mean of a normal score within each row's grade, scaled to a variance of 1."""
    counts = np.bincount(levels)
    density = np.exp(-np.square(ndtri(np.r_[0, np.cumsum(counts)] / len(levels))) / 2)
    scores = (-np.diff(density) / counts.clip(1))[levels]
    return scores / (scores.std() or 1)


def proportional_odds(
    x: np.ndarray, levels: np.ndarray, weights: np.ndarray, penalty: float
) -> np.ndarray:
    """Return the slopes of a cumulative logit model. statsmodels' takes neither weights nor a
    penalty.
    """
    levels, n_slopes = np.unique(levels, return_inverse=True)[1], x.shape[1]
    shares = np.cumsum(np.bincount(levels, weights))[:-1] / weights.sum(dtype=float)
    if not (len(shares) and n_slopes):
        return np.zeros(n_slopes)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, cuts = values[:n_slopes], np.r_[-np.inf, np.cumsum(values[n_slopes:]), np.inf]
        scores = x @ slopes
        upper, lower = expit(cuts[levels + 1] - scores), expit(cuts[levels] - scores)
        chances = (upper - lower).clip(1e-12)
        up, down = (weights * side * (1 - side) / chances for side in (upper, lower))
        by_cut = np.bincount(levels, down)[1:] - np.bincount(levels, up)[:-1]
        gradient = np.r_[(up - down) @ x + penalty * slopes, np.cumsum(by_cut[::-1])[::-1]]
        return (penalty * slopes @ slopes / 2 - weights @ np.log(chances)) / len(x), gradient / len(
            x
        )

    start = np.r_[np.zeros(n_slopes), np.diff(np.log(shares / (1 - shares)), prepend=0)]
    limits = [(None, None)] * (n_slopes + 1) + [(1e-6, None)] * (len(shares) - 1)
    return minimize(objective, start, jac=True, bounds=limits).x[:n_slopes]
