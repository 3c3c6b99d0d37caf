"""What it costs to remove inputs from a trained first layer."""

import numpy as np

# Added to the correlation matrix. It stands for noise, which no other column can make up for.
RIDGE = 0.2
# Above this many inputs, inverting their correlation matrix costs more than it gives.
MOST_CORRELATED = 300


class Saliency:
    """Prices units of inputs, and removes them one at a time.

    With the inputs' covariance C, a unit costs  tr(Wᵀ (C⁻¹)ᵤᵤ⁻¹ W)  for its kernel rows W: what
    is lost once correlated inputs make up for it, as in Hassibi and Stork's "Second Order
    Derivatives for Network Pruning: Optimal Brain Surgeon". Without C, it costs ‖W‖².
    """

    def __init__(
        self, kernel: np.ndarray, unit_of_input: np.ndarray, covariance: np.ndarray | None
    ) -> None:
        """`kernel` applies to standardised inputs, and units are numbered from 0."""
        self.kernel = kernel.astype(float)
        self._unit_of_input = unit_of_input
        self._precision = None
        if covariance is not None:
            self._precision = np.linalg.inv(covariance + RIDGE * np.eye(len(kernel)))
        self._wide_units = set(np.flatnonzero(np.bincount(unit_of_input) > 1))

    @property
    def compensates(self) -> bool:
        """Whether a removal changes the other units' prices."""
        return self._precision is not None

    def prices(self) -> np.ndarray:
        """One price a unit. That of a removed unit means nothing."""
        squares = np.einsum("ij,ij->i", self.kernel, self.kernel)
        if self._precision is None:
            return np.bincount(self._unit_of_input, squares)
        diagonal = np.maximum(self._precision.diagonal(), 1e-12)
        prices = np.bincount(self._unit_of_input, squares / diagonal)
        for unit in self._wide_units:
            inputs = np.flatnonzero(self._unit_of_input == unit)
            rows = self.kernel[inputs]
            prices[unit] = np.vdot(
                rows, np.linalg.solve(self._precision[np.ix_(inputs, inputs)], rows)
            )
        return prices

    def remove(self, unit: int) -> None:
        """Move the unit's weights onto the inputs that predict it."""
        self._wide_units.discard(unit)
        if self._precision is None:
            return
        for j in np.flatnonzero(self._unit_of_input == unit):
            shares = self._precision[:, j] / self._precision[j, j]
            self.kernel -= np.outer(shares, self.kernel[j])
            self._precision -= np.outer(shares, self._precision[j])
