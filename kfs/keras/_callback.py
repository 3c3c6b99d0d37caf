"""Watching, and steering, how many features a model reads while it trains."""

import inspect
import warnings
from typing import Any

import keras
import numpy as np
from keras.callbacks import EarlyStopping, ModelCheckpoint, ReduceLROnPlateau

from kfs._core.errors import InputError
from kfs.keras._arguments import is_count
from kfs.keras._kept_rows import KeptRows
from kfs.keras._regularizers import RowPenalty
from kfs.keras._stock_optimizers import add_proximal_steps, remove_proximal_steps
from kfs.keras._surgery.lanes import NO_LANE
from kfs.keras._surgery.structure import Structure

# As shares of the epochs. The penalty aims to reach the count within the span. A limit follows it
# by the lag, and removes the weakest features where the penalty wasn't enough.
_SPAN, _LAG = 0.5, 0.25
# With early stopping, `epochs` is only a bound. More than both of these isn't waited for.
_ENOUGH_EPOCHS, _ENOUGH_STEPS = 40, 4000
_STRONGER, _WEAKER = 1.6, 1 / 3  # an epoch. Too strong a penalty does harm, so it falls faster


class LiveInputs(keras.callbacks.Callback):
    """Makes rows under `L21m2` or `L21` exactly zero with any optimizer, and logs `live_inputs`:
    how many features still have a row that isn't zero.

    >>> model.fit(X, y, epochs=20, callbacks=[LiveInputs(n_features_to_select=5)])
    >>> compact, kept = prune(model)

    With `n_features_to_select`, it also steers the penalty to that many. Every layer that reads
    the inputs then needs the penalty, and one of its `feature_groups` counts as one feature.
    `EarlyStopping` and `ModelCheckpoint` choose among the epochs that have the count, and the
    dropped rows stay zero in any later `fit`.
    """

    def __init__(self, n_features_to_select: int | None = None) -> None:
        super().__init__()
        if n_features_to_select is not None and not is_count(n_features_to_select):
            raise InputError(
                f"n_features_to_select must be a whole number from 1. Got {n_features_to_select!r}."
            )
        self.n_features_to_select = n_features_to_select and int(n_features_to_select)

    def on_train_begin(self, logs: Any = None) -> None:
        self._monitors = _monitors_beside()
        self._strength, self._first_epoch = 1.0, -1
        self._is_attached = self._is_reached = False
        if self.model.built:  # else its first step builds it
            self._attach()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        """Rows go now, so that an epoch's validation scores are those of its final weights."""
        if not (k := self.n_features_to_select) or not self._is_attached or self._is_reached:
            return
        if self._first_epoch < 0:
            self._first_epoch = epoch
        self._steer(k, epoch - self._first_epoch, self.params["epochs"] - epoch)
        if epoch > self._first_epoch or not self._is_reached:  # else the count is an earlier fit's
            for monitor in self._monitors:
                monitor.best = None  # it belonged to a model with other inputs

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self._is_attached:
            self._attach()
        if logs is not None:
            logs["live_inputs"] = int(np.count_nonzero(self._norms()))

    def on_train_end(self, logs: Any = None) -> None:
        if not self._is_attached:
            return
        remove_proximal_steps(self.model)
        self.model.make_train_function(force=True)
        if not (k := self.n_features_to_select):
            return
        self._zero_closed_rows()  # `use_ema` has just averaged them in again
        n_live = np.count_nonzero(norms := self._norms())
        if n_live >= k:
            self._hold(_strongest(norms, k), strength=0.0)
        if n_live != k:
            cut = f" The weakest {n_live - k:,} were dropped untrained." if n_live > k else ""
            warnings.warn(
                f"Training ended with {n_live:,} live inputs, not {k:,}.{cut} "
                "Give it more epochs, or use kfs.keras.select.",
                stacklevel=2,
            )

    def _attach(self) -> None:
        self._structure = Structure(self.model)
        self._group_of = _groups(self._structure)
        if self.n_features_to_select:
            self._check(self.n_features_to_select)
            for layer, _ in self._structure.readers:
                if not isinstance(layer.kernel.constraint, KeptRows):
                    held = KeptRows([True] * layer.kernel.shape[-2], inner=layer.kernel.constraint)
                    # Training reads the first, and saving the second.
                    layer.kernel.constraint = layer.kernel_constraint = held
        add_proximal_steps(self.model)
        self.model.make_train_function(force=True)
        self.model.make_test_function(force=True)
        self._is_attached = True

    def _steer(self, k: int, n_done: int, n_left: int) -> None:
        norms = self._norms()
        n_live = int(np.count_nonzero(norms))
        if n_live < k:  # any may come back
            self._strength *= (_WEAKER if n_left > 2 else 0) if n_done else 1
            self._hold(np.arange(len(norms)), self._strength)
            return
        enough = max(_ENOUGH_EPOCHS, _ENOUGH_STEPS / (self.params["steps"] or _ENOUGH_STEPS))
        progress = 1 if n_done and n_left == 1 else n_done / min(n_done + n_left, enough)
        aim, limit = (
            round(len(norms) * (k / len(norms)) ** np.clip(done / _SPAN, 0, 1))
            for done in (progress, progress - _LAG)
        )
        self._is_reached = min(limit, n_live) == k
        if self._is_reached:  # what is left needs no penalty, which would bias it
            self._strength = 0.0
        elif n_live > aim:
            self._strength *= _STRONGER
        self._hold(_strongest(norms, min(limit, n_live)), self._strength)

    def _hold(self, groups: np.ndarray, strength: float) -> None:
        """From now on, only these groups' rows may be other than zero."""
        staying = self._structure.lanes.staying(np.flatnonzero(np.isin(self._group_of, groups)))
        for kernel, port in self._structure.kernels:
            kernel.constraint.rows.assign(staying[port.lanes, None].astype("f4"))
            kernel.constraint.strength.assign(strength)
        self._zero_closed_rows()

    def _zero_closed_rows(self) -> None:
        for kernel, _ in self._structure.kernels:
            kernel.assign(kernel.numpy() * kernel.constraint.rows.numpy())

    def _norms(self) -> np.ndarray:
        return np.sqrt(np.bincount(self._group_of, np.square(self._structure.norms())))

    def _check(self, k: int) -> None:
        structure, n_groups = self._structure, self._group_of.max() + 1
        if k > n_groups:
            raise InputError(f"n_features_to_select is {k}, and the model has {n_groups} inputs.")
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


def _strongest(norms: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-norms, kind="stable")[:count]


def _monitors_beside() -> list[keras.callbacks.Callback]:
    """The callbacks of the running `fit` that remember a best epoch. Keras tells a callback
    nothing of the others, so the list that is calling it is looked up on the stack."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), keras.callbacks.CallbackList):
        frame = frame.f_back
    callbacks = frame.f_locals["self"].callbacks if frame else []
    monitors = EarlyStopping | ModelCheckpoint | ReduceLROnPlateau
    return [each for each in callbacks if isinstance(each, monitors)]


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
