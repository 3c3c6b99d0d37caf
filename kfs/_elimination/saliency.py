"""What it costs to remove inputs from a trained first layer."""

import numpy as np

from kfs._core import recipe
from kfs._core.model import Network

SMALL_RIDGE = 0.02  # only keeps a division finite


class Saliency:
    """The saliency of groups of inputs, which can be removed one at a time.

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
        sensitivity: np.ndarray | None = None,
        prior: np.ndarray | float = 1.0,
        floor: float = 0.0,
        ridge: float = recipe.RIDGE,
    ) -> None:
        """`kernel` applies to standardised inputs, and groups count from 0.

        `prior` scales each group's saliency. `floor` gives every input that many times the average
        squared strength, which leaves more of the decision to the prior and the correlations.
        `ridge` is added to the covariance. It stands for noise, which no other column can make
        up for, so a larger one keeps more columns that back each other up.
        """
        self.kernel = kernel.astype(float)
        self._group_of_input, self._prior = group_of_input, prior
        self._weighted = self.kernel.copy() if sensitivity is None else self.kernel @ sensitivity
        self._allowance = floor * np.mean(np.square(self.strengths()))
        self._covariance, self._precision = covariance, None
        if covariance is not None:
            self._precision = np.linalg.inv(covariance + ridge * np.eye(len(kernel)))
        self._wide_groups = set(np.flatnonzero(np.bincount(group_of_input) > 1).tolist())

    @property
    def compensates(self) -> bool:
        """Whether a removal changes the other groups' saliency."""
        return self._precision is not None

    def strengths(self) -> np.ndarray:
        """How strongly each input drives the outputs."""
        return np.sqrt(np.einsum("ij,ij->i", self.kernel, self._weighted).clip(0))

    def values(self) -> np.ndarray:
        """One saliency a group. That of a removed group means nothing."""
        squares = np.square(self.strengths()) + self._allowance
        if self._precision is None:
            return np.bincount(self._group_of_input, squares) * self._prior
        diagonal = np.maximum(self._precision.diagonal(), 1e-12)
        values = np.bincount(self._group_of_input, squares / diagonal)
        for group in self._wide_groups:
            inputs = np.flatnonzero(self._group_of_input == group)
            unique = np.linalg.solve(self._precision[np.ix_(inputs, inputs)], self.kernel[inputs])
            values[group] = np.vdot(unique, self._weighted[inputs]) + self._allowance
        return values * self._prior

    def gains(self, taken: np.ndarray) -> np.ndarray:
        """What each group would add to the `taken` ones. A near-copy of a useful input gains
        almost as much as that input, even if the network gave it no weight."""
        if self._covariance is None:
            return self.values()
        inputs, covariance = np.flatnonzero(taken[self._group_of_input]), self._covariance
        known = covariance[np.ix_(inputs, inputs)] + SMALL_RIDGE * np.eye(len(inputs))
        left = covariance - covariance[:, inputs] @ np.linalg.solve(known, covariance[inputs])
        squares = np.einsum("ij,ij->i", left @ self.kernel, left @ self._weighted)
        return np.bincount(self._group_of_input, squares / (left.diagonal() + SMALL_RIDGE))

    def remove(self, group: int) -> None:
        """Move the group's weights onto the inputs that predict it."""
        self._wide_groups.discard(group)
        if self._precision is None:
            return
        for j in np.flatnonzero(self._group_of_input == group):
            shares = self._precision[:, j] / self._precision[j, j]
            for rows in (self.kernel, self._weighted, self._precision):
                rows -= np.outer(shares, rows[j])


def sensitivity(network: Network, x: np.ndarray) -> np.ndarray:
    """The matrix H for which a change δ in the first layer's sums moves the outputs by δHδᵀ.

    Memorised noise takes large weights that mostly cancel, and a real effect doesn't, so weights
    alone mislead on a noisy target. H is scaled, and has a floor.
    """
    together = []
    for kernel, bias in zip(network.kernels[:-1], network.biases, strict=False):
        x = np.maximum(x @ kernel + bias, 0)
        active = (x > 0).astype(x.dtype)
        together.append(active.T @ active / len(x))
    matrix = np.eye(len(network.biases[-1]))
    for kernel, share in zip(network.kernels[:0:-1], together[::-1], strict=True):
        matrix = share * (kernel @ matrix @ kernel.T)
    floor = recipe.SENSITIVITY_FLOOR * np.eye(len(matrix))
    return matrix * len(matrix) / (np.trace(matrix) + 1e-30) + floor
