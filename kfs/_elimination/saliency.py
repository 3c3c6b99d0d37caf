"""Measure what it costs to remove groups of inputs from a trained first layer."""

from typing import Any

import numpy as np

from kfs._core import recipe

SMALL_RIDGE = 0.02  # only keeps a division finite


class Saliency:
    """Groups of inputs can be removed one at a time, each at the cost of its saliency.

    A group with kernel rows W costs  tr(Wᵀ (C⁻¹)ᵤᵤ⁻¹ W H):  what the outputs lose once correlated
    inputs make up for it, as in Hassibi and Stork's "Second Order Derivatives for Network Pruning:
    Optimal Brain Surgeon". C is the inputs' covariance, and H says how much each direction of the
    layer's output matters. Without either, the cost is ‖W‖².
    """

    def __init__(
        self,
        kernel: np.ndarray,
        group_of_input: np.ndarray,
        covariance: np.ndarray | None = None,
        sensitivity: Any = None,
        ridge: float = recipe.RIDGE,
    ) -> None:
        """`kernel` applies to standardised inputs, and groups count from 0.

        `ridge` is added to the covariance. It stands for noise, which no other column can make
        up for, so a larger one keeps more columns that back each other up.
        """
        self.kernel = kernel.astype(float)
        self._weighted = self.kernel.copy() if sensitivity is None else self.kernel @ sensitivity
        self._group_of_input, self._sizes = group_of_input, np.bincount(group_of_input)
        self._covariance, self._precision = covariance, None
        if covariance is not None:
            self._precision = np.linalg.inv(covariance + ridge * np.eye(len(kernel)))

    @property
    def compensates(self) -> bool:
        """Tell whether a removal changes the other groups' saliency."""
        return self._precision is not None

    def strengths(self) -> np.ndarray:
        """Return how strongly each input drives the outputs."""
        return np.sqrt(np.vecdot(self.kernel, self._weighted).clip(0))

    def values(self) -> np.ndarray:
        """Return one a group. That of a removed group means nothing."""
        if self._precision is None:
            return np.bincount(self._group_of_input, np.square(self.strengths()))
        values, order = np.zeros(len(self._sizes)), np.argsort(self._group_of_input, kind="stable")
        for size in np.unique(self._sizes[self._sizes > 0]):  # the groups of one size all at once
            inputs = order[self._sizes[self._group_of_input[order]] == size].reshape(-1, size)
            own = np.linalg.inv(self._precision[inputs[:, :, None], inputs[:, None]])
            overlaps = self.kernel[inputs] @ self._weighted[inputs].mT
            values[self._sizes == size] = (own * overlaps).sum(axis=(1, 2))
        return values.clip(0)

    def gains(self, taken: np.ndarray) -> np.ndarray:
        """Return what each group would add to the `taken` ones.

        A near-copy of a useful input gains almost as much as that input, even if the network gave
        it no weight.
        """
        if self._covariance is None:
            return self.values()
        inputs, covariance = np.flatnonzero(taken[self._group_of_input]), self._covariance
        known = covariance[np.ix_(inputs, inputs)] + SMALL_RIDGE * np.eye(len(inputs))
        left = covariance - covariance[:, inputs] @ np.linalg.solve(known, covariance[inputs])
        squares = np.vecdot(left @ self.kernel, left @ self._weighted)
        return np.bincount(self._group_of_input, squares / (left.diagonal() + SMALL_RIDGE))

    def remove(self, group: int) -> None:
        """Move the group's weights onto the inputs that predict it."""
        if self._precision is None:
            return
        inputs, self._sizes[group] = np.flatnonzero(self._group_of_input == group), 0
        shares = self._precision[:, inputs] @ np.linalg.inv(self._precision[np.ix_(inputs, inputs)])
        for rows in (self.kernel, self._weighted, self._precision):
            rows -= shares @ rows[inputs]
