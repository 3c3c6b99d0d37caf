"""Each row has one class, and `values` holds its position in `classes`."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from kfs._core.errors import InputError, listing
from kfs._core.targets.base import Encoded, ScorerView, Target, Weights

UNEVEN = 1.5  # the largest class over the smallest
_CONTROL = re.compile(
    r"0|-1|false|n|no|none|absent|alive|benign|well|wt|wild.?type|sham|placebo|vehicle|untreated|"
    r"unaffected|hc|(no|non|not)[ _-].+|"
    r"(.*[ _-])?(control|ctrl|healthy|normal|neg(ative)?)s?([ _-].*)?",
    re.IGNORECASE,
)


def accuracy(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return np.average(outputs.argmax(axis=1) == y, weights=weights)


def balanced_accuracy(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    weights = np.ones(len(y)) if weights is None else weights
    totals, hits = np.bincount(y, weights), np.bincount(y, weights * (outputs.argmax(axis=1) == y))
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


def mean_auc(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    """Return one against the rest, over the classes or labels that these rows can tell apart.

    By Mann and Whitney's U, as scikit-learn's input checks would be most of a bootstrap's time.
    """
    weights, areas = np.ones(len(y)) if weights is None else weights, []
    for position, output in enumerate(outputs.T):
        sides = (
            (y[:, position] > 0, y[:, position] == 0)
            if y.ndim > 1
            else (y == position, y != position)
        )
        rank = np.unique(output, return_inverse=True)[1]
        cases, controls = (np.bincount(rank, weights * side) for side in sides)
        if pairs := cases.sum() * controls.sum():
            areas.append(cases @ (np.cumsum(controls) - controls / 2) / pairs)
    return float(np.mean(areas)) if areas else np.nan


def log_likelihood(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return np.average(np.log(outputs[np.arange(len(y)), y].clip(1e-15)), weights=weights)


@dataclass(frozen=True)
class Classification(Target):
    positive: int | None = None  # of two classes, the position of the one of interest

    task = "classification"
    family = "unordered"
    families = ("ordered", "unordered")
    activation = "softmax"
    is_least_squares = False
    metrics: ClassVar = {
        "accuracy": accuracy,
        "balanced_accuracy": balanced_accuracy,
        "roc_auc": mean_auc,
        "neg_log_loss": log_likelihood,
    }
    reported: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "roc_auc")
    proper_metric = "neg_log_loss"

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def freedom(self) -> int:
        return max(self.n_outputs - 1, 1)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.values, minlength=len(self.classes))

    @property
    def likely_positive(self) -> int:
        """Return the class that doesn't read as a control, else the rarer one, else the later."""
        is_control = [bool(_CONTROL.fullmatch(str(label))) for label in self.classes]
        return min(reversed(range(self.n_outputs)), key=lambda c: (is_control[c], self.counts[c]))

    def describe(self) -> str:
        sizes = [f"{label} ({n:,})" for label, n in zip(self.classes, self.counts, strict=True)]
        shown = ", ".join(sizes if len(sizes) <= 10 else [*sizes[:10], "..."])
        return f"{super().describe()}, {len(sizes)} classes: {shown}"

    def check(self, source: str) -> None:
        if len(self.classes) == 1:
            raise InputError(
                f"{self.names[0]!r} has only one class, {listing(self.classes)}. "
                "Selection needs at least two."
            )
        if len(self.classes) == len(self.values) > 2:
            raise InputError(
                f"{self.names[0]!r} is different in every row, so it can't hold classes. "
                "Name another --target, or pass --task regression for numbers."
            )

    def encode(self, rows: np.ndarray) -> Encoded:
        return Encoded((self.values[rows, None] == np.arange(self.n_outputs)).astype("f4"))

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(super().constant_output(y, weights).clip(0.1 / len(y)))

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        shifted = outputs - outputs.max(axis=1, keepdims=True)  # SciPy's log_softmax is slower
        return weights @ (np.log(np.exp(shifted).sum(axis=1)) - (y * shifted).sum(axis=1))

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        return (ops.softmax(outputs) - y) * weights

    def bias_step(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log((weights @ y + 1) / (weights @ self.head(outputs) + 1))

    @staticmethod
    def head(outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs, axis=1)

    @staticmethod
    def decide(outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1)

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray, by_name: bool) -> ScorerView:
        labels, order = np.array(self.classes), np.arange(self.n_outputs)
        if by_name and self.n_outputs == 2:  # such a scorer takes the label 1 for the positive one
            usual = self.classes.index(1) if 1 in self.classes else self.likely_positive
            order = order if (usual if self.positive is None else self.positive) else order[::-1]
            labels = order
        predicted = labels[self.decide(outputs)]
        return ScorerView(labels[self.values[rows]], predicted, outputs[:, order], labels[order])

    @property
    def headline(self) -> tuple[str, ...]:
        """Accuracy alone would flatter uneven classes."""
        is_uneven = self.counts.max() >= UNEVEN * self.counts.min()
        return ("roc_auc", "balanced_accuracy") if is_uneven else ()

    def strata(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows]

    def shortage(self, least: int) -> str:
        rare = np.flatnonzero(self.counts < least)
        names = listing(self.classes[code] for code in rare)
        if len(rare) == 1:
            return f"Class {names} has only {self.counts[rare[0]]} row(s)"
        return f"Each of the classes {names} has under {least} rows" if len(rare) else ""
