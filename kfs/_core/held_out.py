"""Hold the predictions for rows that their model never saw, beside the truth.

All evidence starts here.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.targets import Classification, Multilabel, Target


@dataclass(frozen=True)
class HeldOut:
    """It comes from the folds of a cross-validation, or from a frozen model.

    Every array has a row each.
    """

    target: Target  # for its kind, its names and its classes
    truth: np.ndarray  # in the form of `target.values`
    outputs: np.ndarray
    weights: np.ndarray
    subjects: np.ndarray | None = None
    time: np.ndarray | None = None  # if neighbours in time may be alike
    cutoffs: np.ndarray | None = None  # the probability from which a row is called positive
    horizons: tuple[float, ...] = ()
    survival: np.ndarray | None = None  # the probability of no event up to each of `horizons`
    is_high_risk: np.ndarray | None = None
    is_cross_validated: bool = False
    n_repeats: int = 1  # how often each row is here. Its copies are one subject

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray, outputs: np.ndarray) -> "HeldOut":
        subjects, time = (None if each is None else each[rows] for each in (data.groups, data.time))
        weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        return cls(data.target, data.target.values[rows], outputs, weights, subjects, time)

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def positive(self) -> int | None:
        return getattr(self.target, "positive", None)

    @property
    def decisions(self) -> np.ndarray:
        return decide(self.target, self.outputs, self.cutoffs)

    @property
    def events(self) -> tuple[np.ndarray, np.ndarray]:
        """Return what happened, 0 or 1 or NaN, and its probability, as rows × classes or labels.

        Of two classes, only the positive one is given.
        """
        classes = np.arange(self.outputs.shape[1])
        happened = self.truth if self.truth.ndim > 1 else self.truth[:, None] == classes
        shown = classes if self.positive is None else [self.positive]
        return happened[:, shown].astype(float), self.outputs[:, shown].astype(float)

    def table(self, card: ModelCard) -> tuple[list[str], list[np.ndarray]]:
        """Return a header and its columns: the truth, then what kfs-predict writes."""
        target, truth, predicted = self.target, self.truth, self.decisions
        if target.classes:
            labels = np.array(
                target.classes, object if isinstance(target.classes[0], str) else None
            )
            truth, predicted = labels[truth], labels[predicted]
        truth, predicted = (values.reshape(len(self), -1) for values in (truth, predicted))
        has_probabilities = isinstance(target, Classification | Multilabel)
        header = [f"truth_{name}" for name in target.names] if truth.shape[1] > 1 else ["truth"]
        header += card.prediction_header(predicted.shape[1], has_probabilities)
        columns = [*truth.T, *predicted.T, *(self.outputs.T if has_probabilities else ())]
        return header, columns + ([] if self.survival is None else [*self.survival.T.astype("f4")])

    def take(self, rows: np.ndarray) -> "HeldOut":
        values = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {name: each[rows] for name, each in values.items() if isinstance(each, np.ndarray)}
        return replace(self, **arrays)


def decide(target: Target, outputs: np.ndarray, cutoff: np.ndarray | float | None) -> np.ndarray:
    """Return predictions in the form of `target.values`.

    The cut-off compares in float32, as it ships.
    """
    positive = getattr(target, "positive", None)
    if cutoff is None or positive is None:
        return target.decide(outputs)
    is_called = outputs[:, positive].astype("f4") >= np.asarray(cutoff, "f4")
    return np.where(is_called, positive, 1 - positive)
