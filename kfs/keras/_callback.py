"""Watching, and steering, how many features a model reads while it trains."""

import warnings
from typing import Any

import keras
import numpy as np

from kfs._core.errors import InputError
from kfs.keras._arguments import is_count
from kfs.keras._optimizers import ProximalOptimizer
from kfs.keras._regularizers import RowPenalty
from kfs.keras._surgery.lanes import NO_LANE
from kfs.keras._surgery.structure import Structure

# As shares of the epochs. The penalty aims to reach the count within the span. A limit follows it
# by the lag, and removes the weakest features where the penalty wasn't enough.
_SPAN, _LAG = 0.5, 0.25
_STRONGER, _WEAKER = 1.6, 1 / 3  # an epoch. Too strong a penalty does harm, so it falls faster


class LiveInputs(keras.callbacks.Callback):
    """Logs `live_inputs` after each epoch: how many features still have a row that isn't zero.

    >>> model.fit(X, y, epochs=20, callbacks=[LiveInputs(n_features_to_select=5)])
    >>> compact, kept = prune(model)

    With `n_features_to_select`, it also steers the penalty so that `fit` ends with that many. The
    model then needs `L21m2` or `L21` on every layer that reads its inputs, and `ProximalAdam` or
    `ProximalSGD`. One of the penalty's `feature_groups` counts as one feature.
    """

    def __init__(self, n_features_to_select: int | None = None) -> None:
        super().__init__()
        if n_features_to_select is not None and not is_count(n_features_to_select):
            raise InputError(
                f"n_features_to_select must be a whole number from 1. Got {n_features_to_select!r}."
            )
        self.n_features_to_select = n_features_to_select and int(n_features_to_select)

    def on_train_begin(self, logs: Any = None) -> None:
        self._strength, self._first_epoch = 1.0, -1
        self._optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        if self.model.built:  # so that a mistake shows before the first epoch
            self._read_model()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._first_epoch < 0:
            self._first_epoch = epoch
            self._read_model()
        if self.n_features_to_select:
            progress = (epoch + 1 - self._first_epoch) / (self.params["epochs"] - self._first_epoch)
            self._steer(self.n_features_to_select, progress)
        if logs is not None:
            logs["live_inputs"] = int(np.count_nonzero(self._norms()))

    def on_train_end(self, logs: Any = None) -> None:
        if not self.n_features_to_select or self._first_epoch < 0:
            return
        self._optimizer._steer(1.0, {})
        if (n_live := np.count_nonzero(self._norms())) != self.n_features_to_select:
            warnings.warn(
                f"Training ended with {n_live:,} live inputs, not {self.n_features_to_select:,}."
                " Let it run all its epochs, or more of them, or use kfs.keras.select.",
                stacklevel=2,
            )

    def _read_model(self) -> None:
        self._structure = Structure(self.model)
        self._group_of = _groups(self._structure)
        if self.n_features_to_select:
            self._check(self.n_features_to_select)

    def _steer(self, k: int, progress: float) -> None:
        norms = self._norms()
        n_live = np.count_nonzero(norms)
        aim, limit = (
            round(len(norms) * (k / len(norms)) ** np.clip(done / _SPAN, 0, 1))
            for done in (progress, progress - _LAG)
        )
        if n_live > min(aim, limit) and limit > k:
            self._strength *= _STRONGER
        elif n_live <= k or limit == k:  # what is left needs no penalty, which would bias it
            self._strength *= _WEAKER
        # With too few, any may come back. Else only the strongest stay.
        allowed = np.argsort(-norms, kind="stable")[: min(limit, n_live) if n_live >= k else None]
        staying = self._structure.lanes.staying(np.flatnonzero(np.isin(self._group_of, allowed)))
        rows = {id(kernel): staying[port.lanes] for kernel, port in self._structure.kernels}
        self._optimizer._steer(self._strength, rows)
        for kernel, _ in self._structure.kernels:
            kernel.assign(kernel.numpy() * rows[id(kernel)][:, None])

    def _norms(self) -> np.ndarray:
        return np.sqrt(np.bincount(self._group_of, np.square(self._structure.norms())))

    def _check(self, k: int) -> None:
        structure, n_groups = self._structure, self._group_of.max() + 1
        if k > n_groups:
            raise InputError(f"n_features_to_select is {k}, and the model has {n_groups} inputs.")
        if not isinstance(self._optimizer, ProximalOptimizer):
            raise InputError(
                f"{type(self._optimizer).__name__} makes no row zero, so the count can't be "
                "steered. Compile the model with ProximalAdam or ProximalSGD."
            )
        if np.isinf(structure.norms()).any():
            raise InputError(
                f"Can't steer the count of inputs: {structure.obstacle()}. Use kfs.keras.select."
            )
        for kernel, port in structure.kernels:
            if not (isinstance(kernel.regularizer, RowPenalty) and kernel.trainable):
                raise InputError(
                    f"Can't steer the count of inputs: {port.step.label} reads them, and is frozen "
                    "or has no row penalty. Create it with kernel_regularizer=L21m2(alpha)."
                )


def _groups(structure: Structure) -> np.ndarray:
    """Each feature's group, counting from 0, as the penalties have them."""
    group_of = np.arange(structure.n_features)
    for kernel, port in structure.kernels:
        config = (
            kernel.regularizer.get_config() if isinstance(kernel.regularizer, RowPenalty) else {}
        )
        for rows in (config.get("feature_groups") or {}).values():
            lanes = np.setdiff1d(port.lanes[rows], NO_LANE)
            joined = np.isin(group_of, group_of[structure.lanes.owner[lanes]])
            group_of[joined] = joined.argmax()
    return np.unique(group_of, return_inverse=True)[1]
