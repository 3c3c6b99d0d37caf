"""Find the probability from which a row is called positive, for a wanted sensitivity."""

from collections.abc import Sequence

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.result import Fold
from kfs._core.targets import Classification
from kfs._evidence.evidence import outputs_at_size


def check_sensitivity(data: Dataset, sensitivity: float) -> None:
    if not 0 < sensitivity < 1:
        raise InputError(f"The sensitivity is {sensitivity:g}. Give a share, such as 0.9.")
    if not isinstance(data.target, Classification) or data.target.positive is None:
        raise InputError(
            f"A sensitivity needs two classes, and this is {data.target.describe()}. Leave it out."
        )


def cutoff_for(
    sensitivity: float, data: Dataset, folds: Sequence[Fold], size: int | None = None
) -> float:
    """Set it on held-out outputs, since a model is too sure of the cases that it trained on.

    `size` names another panel on the curve.
    """
    assert isinstance(data.target, Classification)
    positive, rows = data.target.positive, np.concatenate([fold.rows for fold in folds])
    outputs = np.concatenate([outputs_at_size(fold, size) for fold in folds])
    is_case = data.target.values[rows] == positive
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    chances, weights = outputs[is_case, positive], weights[is_case]
    if not weights.any():
        raise InputError("Too few positive rows are held out to set a cut-off. Use fewer folds.")
    # A new case falls under the j-th lowest of n with probability j / (n + 1).
    share = min(1.0, (1 - sensitivity) * (1 + 1 / len(chances)) + 1e-9)
    order = np.argsort(chances)
    n_below = np.searchsorted(np.cumsum(weights[order]) / weights.sum(), share, side="right")
    return float(np.float32(chances[order[max(int(n_below) - 1, 0)]]))
