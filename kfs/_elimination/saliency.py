"""What it costs to remove inputs from a trained first layer."""

import numpy as np

SMALL_RIDGE = 0.02  # only keeps a division finite


class Saliency:
    """Prices units of inputs, and removes them one at a time.

    A unit with kernel rows W costs  tr(Wᵀ (C⁻¹)ᵤᵤ⁻¹ W H):  what the outputs lose once correlated
    inputs make up for it, as in Hassibi and Stork's "Second Order Derivatives for Network Pruning:
    Optimal Brain Surgeon". C is the inputs' covariance, and H says how much each direction of the
    layer's output matters. Without either, the cost is ‖W‖².
    """

    def __init__(
        self,
        kernel: np.ndarray,
        unit_of_input: np.ndarray,
        covariance: np.ndarray | None,
        sensitivity: np.ndarray | None = None,
        prior: np.ndarray | float = 1.0,
        doubt: float = 0.0,
        ridge: float = 0.2,
    ) -> None:
        """`kernel` applies to standardised inputs, and units count from 0.

        `prior` scales each unit's price. `doubt` gives every input that many times the average
        squared strength, which leaves more of the decision to the prior and the correlations.
        `ridge` is added to the covariance. It stands for noise, which no other column can make
        up for, so a larger one keeps more columns that back each other up.
        """
        self.kernel = kernel.astype(float)
        self._unit_of_input, self._prior = unit_of_input, prior
        self._weighted = self.kernel.copy() if sensitivity is None else self.kernel @ sensitivity
        self._allowance = doubt * np.mean(np.square(self.strengths()))
        self._covariance, self._precision = covariance, None
        if covariance is not None:
            self._precision = np.linalg.inv(covariance + ridge * np.eye(len(kernel)))
        self._wide_units = set(np.flatnonzero(np.bincount(unit_of_input) > 1).tolist())

    @property
    def compensates(self) -> bool:
        """Whether a removal changes the other units' prices."""
        return self._precision is not None

    def strengths(self) -> np.ndarray:
        """How strongly each input drives the outputs."""
        return np.sqrt(np.einsum("ij,ij->i", self.kernel, self._weighted).clip(0))

    def prices(self) -> np.ndarray:
        """One price a unit. That of a removed unit means nothing."""
        squares = np.square(self.strengths()) + self._allowance
        if self._precision is None:
            return np.bincount(self._unit_of_input, squares) * self._prior
        diagonal = np.maximum(self._precision.diagonal(), 1e-12)
        prices = np.bincount(self._unit_of_input, squares / diagonal)
        for unit in self._wide_units:
            inputs = np.flatnonzero(self._unit_of_input == unit)
            unique = np.linalg.solve(self._precision[np.ix_(inputs, inputs)], self.kernel[inputs])
            prices[unit] = np.vdot(unique, self._weighted[inputs]) + self._allowance
        return prices * self._prior

    def gains(self, taken: np.ndarray) -> np.ndarray:
        """What each unit would add to the `taken` ones. A near-copy of a useful input gains
        almost as much as that input, even if the network gave it no weight."""
        if self._covariance is None:
            return self.prices()
        inputs, covariance = np.flatnonzero(taken[self._unit_of_input]), self._covariance
        known = covariance[np.ix_(inputs, inputs)] + SMALL_RIDGE * np.eye(len(inputs))
        left = covariance - covariance[:, inputs] @ np.linalg.solve(known, covariance[inputs])
        squares = np.einsum("ij,ij->i", left @ self.kernel, left @ self._weighted)
        return np.bincount(self._unit_of_input, squares / (left.diagonal() + SMALL_RIDGE))

    def remove(self, unit: int) -> None:
        """Move the unit's weights onto the inputs that predict it."""
        self._wide_units.discard(unit)
        if self._precision is None:
            return
        for j in np.flatnonzero(self._unit_of_input == unit):
            shares = self._precision[:, j] / self._precision[j, j]
            for rows in (self.kernel, self._weighted, self._precision):
                rows -= np.outer(shares, rows[j])
