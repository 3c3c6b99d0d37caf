"""Regress the components on some groups of columns by a ridge, and tell what others would add."""

import numpy as np

from kfs._core import recipe
from kfs._core.ridge import solve_ridge
from kfs._models.rebuilding.components import Components


class ComponentRegression:
    def __init__(self, x: np.ndarray, components: Components, group_of_column: np.ndarray) -> None:
        """`x` is the components' sample, and is overwritten."""
        self._x, self._group_of = x, group_of_column
        _decorrelate_groups(x, group_of_column)
        self._variances = np.einsum("ij,ij->j", x, x) / np.float32(len(x))
        self._pull = x.T @ (components.scores * np.sqrt(components.shared) / len(x)).astype("f4")
        in_components = (np.square(self._pull) / components.variances).sum(axis=1)
        # Components beyond the table's rank are rounding noise, and count some variance twice.
        self._own = (self._variances - in_components).clip(0)
        self._ridge = recipe.COLUMN_NOISE + recipe.ROWS_OF_NOISE / len(x)
        self._covariances: dict[int, np.ndarray] = {}

    def gains(self, taken: np.ndarray) -> np.ndarray:
        """Return the variance that each group would explain beyond those in the mask `taken`."""
        columns, covariances, precision = self._fitted(taken)
        weights = precision.astype("f4") @ covariances
        pull = self._pull - weights.T @ self._pull[columns]
        left = (self._variances - np.einsum("ij,ij->j", weights, covariances)).clip(0)
        # A measured column also gives away what it shares with no other.
        own = np.minimum(self._own, left)
        gains = (np.vecdot(pull, pull) + np.square(own)) / (left + self._ridge)
        # The ridge makes a second measurement worth something, which a mere copy isn't.
        repeated = (np.square(covariances) / (self._variances[columns, None] + 1e-20)).max(
            axis=0, initial=0
        )
        is_new = repeated < recipe.SAME_COLUMN**2 * self._variances
        return np.bincount(self._group_of, gains * is_new)

    def strengths(self, taken: np.ndarray) -> np.ndarray:
        """Return, for each of their columns, the root of its share of what only its group
        explains.
        """
        columns, _, precision = self._fitted(taken)
        kernel = precision @ self._pull[columns]
        losses = np.vecdot(kernel, kernel) / precision.diagonal() + self._own[columns] ** 2
        groups = self._group_of[columns]
        return np.sqrt(np.bincount(groups, losses)[groups] / np.bincount(groups)[groups])

    def _fitted(self, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return their columns, the covariances of those with all, and the inverse among
        themselves.
        """
        x, columns = self._x, np.flatnonzero(taken[self._group_of])
        if new := [column for column in columns.tolist() if column not in self._covariances]:
            self._covariances.update(zip(new, x[:, new].T / len(x) @ x, strict=True))
        covariances = np.array([self._covariances[column] for column in columns.tolist()], "f4")
        covariances = covariances.reshape(len(columns), x.shape[1])
        precision = solve_ridge(
            covariances[:, columns].astype(float), np.eye(len(columns)), self._ridge
        )
        return columns, covariances, precision


def _decorrelate_groups(x: np.ndarray, group_of_column: np.ndarray) -> None:
    """Rotate each group's columns. That changes no ridge fit, and lets their gains be added."""
    for group in np.flatnonzero(np.bincount(group_of_column) > 1):
        columns = np.flatnonzero(group_of_column == group)
        directions, lengths, _ = np.linalg.svd(x[:, columns], full_matrices=False)
        x[:, columns] = np.pad(directions * lengths, ((0, 0), (0, len(columns) - len(lengths))))
