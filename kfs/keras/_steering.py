"""Run the path's elimination on a user's model while its own `fit` trains it."""

from functools import cached_property
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kfs._core.groups import FeatureGroups
from kfs._core.recipe import CORRELATION_ROWS, STATISTICS_ROWS
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import Elimination, Trained
from kfs._elimination.start import screened_evidence, standardised_rows
from kfs.keras._regularizers import row_squares
from kfs.keras._selection.recipe import UNKNOWN_NOISINESS
from kfs.keras._selection.scores import data_loss
from kfs.keras._selection.targets import as_matrix
from kfs.keras._surgery.structure import Structure

PULL = 0.5  # the penalty's strength, as a share of the typical row's gradient
MOST_CELLS = 16_000_000


class Batch(NamedTuple):
    x: Any
    y: Any
    weights: Any


def first_rows(adapter: Any) -> Batch | None:
    """Read some training rows from `fit`'s data adapter. A generator can't spare any."""
    if adapter is None or type(adapter).__name__.startswith("Generator"):
        return None
    batches, n_rows, n_cells = [], 0, 0
    for batch in adapter.get_numpy_iterator():
        batches.append(keras.utils.unpack_x_y_sample_weight(batch))
        parts = keras.tree.flatten(batches[-1][0])
        n_rows, n_cells = n_rows + len(parts[0]), n_cells + sum(map(np.size, parts))
        if n_rows >= STATISTICS_ROWS or n_cells >= MOST_CELLS:
            break
    shapes = {tuple(np.shape(part)[1:] for part in keras.tree.flatten(each)) for each in batches}
    batches = batches if len(shapes) == 1 else batches[:1]  # sequences may differ in length
    return Batch(*keras.tree.map_structure(_joined, *batches)) if batches else None


def _joined(*parts: Any) -> np.ndarray | None:
    return None if parts[0] is None else np.concatenate(parts)


class Steering:
    """It decides which features stay, and how strong the penalty is. `group_of` counts from 0."""

    def __init__(
        self, structure: Structure, group_of: np.ndarray, k: int, rows: Batch | None
    ) -> None:
        self._structure, self._rows, rng = structure, rows, np.random.default_rng(0)
        features = np.arange(structure.n_features)
        members = {
            f"group {at}": np.flatnonzero(group_of == at).tolist()
            for at in np.flatnonzero(np.bincount(group_of) > 1)
        }
        groups = FeatureGroups.resolve(list(map(str, features)), groups=members)
        x, y = self._as_table()
        # What an earlier fit dropped, and what never varies, stay out unless k needs them.
        usable = features
        for is_usable in (structure.norms() > 0, True if x is None else np.ptp(x, axis=0) > 0):
            fewer = usable[np.broadcast_to(is_usable, features.shape)[usable]]
            usable = fewer if len(np.unique(group_of[fewer])) >= k else usable
        self.candidates, evidence = Candidates(groups, features, usable, k), None
        if x is None or y is None or rows is None:
            self._x = rng.standard_normal((CORRELATION_ROWS, len(features)), "f4")  # unrelated
        else:
            weights = np.ones(len(x)) if rows.weights is None else np.ravel(rows.weights)
            x, signal, weights = standardised_rows(x, y, weights)
            evidence = screened_evidence(
                self.candidates, x[:, self.candidates.inputs], signal, weights, rng
            )
            self._x = x[:CORRELATION_ROWS]
        self._elimination = Elimination(self.candidates, evidence)

    def shrink(self) -> None:
        """Take one step of the path, from the weights as they are now."""
        inputs, structure = self.candidates.inputs, self._structure
        kernel = structure.norms()[:, None]
        if self._reads_columns:
            kernel = np.hstack([each.numpy() for each, _ in structure.kernels])
        trained = Trained(kernel[inputs], None, self._x[:, inputs], UNKNOWN_NOISINESS)
        self._elimination.shrink(self._elimination.review(trained))

    def strengths(self) -> list[float]:
        """Return, for each kernel, the factor on its penalty that makes the user's alpha moot."""
        model, kernels = self._structure.original, [each for each, _ in self._structure.kernels]
        if self._rows is None:
            return [1.0] * len(kernels)
        x, y, weights = keras.tree.map_structure(_some, self._rows)
        with tf.GradientTape() as tape:
            loss = data_loss(
                model,
                {"y": y} | ({} if weights is None else {"weights": weights}),
                model(x, training=False),
            )
        found = []
        for kernel, gradient in zip(kernels, tape.gradient(loss, kernels), strict=True):
            is_open = kernel.constraint.rows.numpy()[:, 0] > 0
            pulls = np.sqrt(row_squares(gradient).numpy()[is_open]) if gradient is not None else ()
            found.append(
                PULL * np.median(pulls) / (kernel.regularizer.alpha or np.inf)
                if len(pulls)
                else 0.0
            )
        return found

    @cached_property
    def _reads_columns(self) -> bool:
        """Tell whether each kernel has one row for each feature, in their order."""
        structure, features = self._structure, np.arange(self._structure.n_features)
        rows = (structure.lanes.owner[port.lanes] for _, port in structure.kernels)
        return structure.is_table and all(np.array_equal(each, features) for each in rows)

    def _as_table(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Give the rows and the targets as matrices, if the tests and the trees can read them."""
        structure, rows = self._structure, self._rows
        if rows is None or rows.y is None or structure.is_named or not self._reads_columns:
            return None, None
        (x,) = keras.tree.flatten(rows.x)
        x, y = x.reshape(len(x), -1).astype("f4"), as_matrix(structure.model, rows.y)
        is_usable = y is not None and np.isfinite(x).all() and np.ptp(y, axis=0).any()
        return (x, y) if is_usable else (None, None)


def _some(part: np.ndarray | None) -> tf.Tensor | None:
    return None if part is None else tf.constant(part[:CORRELATION_ROWS])
