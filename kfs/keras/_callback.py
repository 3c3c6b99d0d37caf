"""Watch, and steer, how many features a model reads while it trains."""

import inspect
import warnings
from typing import Any

import keras
import numpy as np
from keras.callbacks import EarlyStopping, ModelCheckpoint, ReduceLROnPlateau

from kfs._core.errors import InputError
from kfs.keras._arguments import is_count
from kfs.keras._kept_rows import KeptRows
from kfs.keras._regularizers import RowPenalty, row_squares
from kfs.keras._steering import Steering, first_rows
from kfs.keras._stock_optimizers import add_proximal_steps, remove_proximal_steps
from kfs.keras._surgery.lanes import NO_LANE
from kfs.keras._surgery.structure import Structure

_FIRST, _LAST = 0.1, 0.7  # as shares of the steps: when features start to go, and when k are left
# With early stopping, `epochs` is only a bound. More than both of these isn't waited for.
_ENOUGH_EPOCHS, _ENOUGH_STEPS = 40, 4000
_TRACE = 1e-6


class LiveInputs(keras.callbacks.Callback):
    """Make rows under `L21m2` or `L21` exactly zero with any optimizer, and log `live_inputs`.

    That is how many features still have a row that isn't zero. Given a count, the callback removes
    the least useful features step by step, as `kfs-train` does, and sets the penalty's strength
    itself. Every layer that reads the inputs then needs the penalty. `EarlyStopping` and
    `ModelCheckpoint` choose among the epochs that have the count, and the dropped rows stay zero in
    any later `fit`.

    Parameters
    ----------
    n_features_to_select : int, default=None
        How many features stay. One of the penalty's `feature_groups` counts as one. None
        leaves that to the penalty's `alpha`.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import L21m2, LiveInputs, prune
    >>> keras.utils.set_random_seed(0)
    >>> X = np.random.default_rng(0).normal(size=(300, 10)).astype("float32")
    >>> y = X[:, 2] - X[:, 7]
    >>> first = keras.layers.Dense(16, "relu", kernel_regularizer=L21m2(0.05))
    >>> model = keras.Sequential([keras.Input((10,)), first, keras.layers.Dense(1)])
    >>> model.compile(keras.optimizers.Adam(0.01), "mse")
    >>> history = model.fit(X, y, epochs=10, callbacks=[LiveInputs(2)], verbose=0)
    >>> prune(model)[1].tolist()
    [2, 7]
    """

    def __init__(self, n_features_to_select: int | None = None) -> None:
        super().__init__()
        if n_features_to_select is not None and not is_count(n_features_to_select):
            raise InputError(
                f"n_features_to_select must be a whole number from 1. Got {n_features_to_select!r}."
            )
        self.n_features_to_select = n_features_to_select and int(n_features_to_select)

    def on_train_begin(self, logs: Any = None) -> None:
        self._monitors, self._adapter = _beside_in_fit()
        self._steering: Steering | None = None
        self._steps, self._first_epoch = self.params["steps"], -1
        self._is_attached = self._has_changed = False
        if self.model.built:  # else its first step builds it
            self._attach()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._first_epoch, self._epoch = (
            epoch if self._first_epoch < 0 else self._first_epoch,
            epoch,
        )
        if self._steering:
            self._steer(self._steering, 0)
            if (
                self._steering.candidates.size > (self.n_features_to_select or 0)
                or self._has_changed
            ):
                for monitor in self._monitors:
                    monitor.best = None  # it belonged to a model with other inputs
            self._has_changed = False

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        """Rows go before a step, so that an epoch's scores are those of trained weights."""
        self._n_batches = batch + 1
        if self._steering and self._steps:
            self._steer(self._steering, batch)
            self._has_changed = False

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._steps = self._steps or self._n_batches
        if not self._is_attached:
            self._attach()
        self._leave_traces()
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
            self._hold(np.argsort(-norms, kind="stable")[:k])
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
        if k := self.n_features_to_select:
            n_live = np.count_nonzero(self._norms())
            self._steering = Steering(self._structure, self._group_of, k, first_rows(self._adapter))
            self._start, self._has_changed = self._steering.candidates.size, n_live != k
            self._follow(self._steering)

    def _steer(self, steering: Steering, batch: int) -> None:
        """The count falls geometrically with the steps. The last step has k in any case."""
        k, steps = self.n_features_to_select or 1, self._steps or 1
        n_epochs = self.params["epochs"] - self._first_epoch
        total = min(n_epochs * steps, max(_ENOUGH_EPOCHS * steps, _ENOUGH_STEPS))
        done = (self._epoch - self._first_epoch) * steps + batch
        progress = np.clip((done / total - _FIRST) / (_LAST - _FIRST), 0, 1)
        aim = k if 0 < done >= total - 1 else self._start * (k / self._start) ** progress
        candidates, before = steering.candidates, steering.candidates.size
        while candidates.size > k and candidates.next_size >= round(aim):
            steering.shrink()
        if candidates.size < before:
            self._has_changed = True
            self._follow(steering)

    def _follow(self, steering: Steering) -> None:
        """Close the rows that have gone. The last k need no penalty, which would bias them."""
        self._hold(self._group_of[steering.candidates.inputs])
        self._leave_traces()
        if steering.candidates.size > (self.n_features_to_select or 0):
            for (kernel, _), strength in zip(
                self._structure.kernels, steering.strengths(), strict=True
            ):
                kernel.constraint.strength.assign(strength)

    def _hold(self, groups: np.ndarray) -> None:
        """From now on, only these groups' rows may be other than zero, and none is penalised."""
        staying = self._structure.lanes.staying(np.flatnonzero(np.isin(self._group_of, groups)))
        for kernel, port in self._structure.kernels:
            kernel.constraint.rows.assign(staying[port.lanes, None].astype("f4"))
            kernel.constraint.strength.assign(0.0)
        self._zero_closed_rows()

    def _leave_traces(self) -> None:
        """A candidate that the penalty has emptied may still win, so it isn't left at zero."""
        for kernel, _ in self._structure.kernels if self._steering else ():
            is_empty = (row_squares(kernel.value).numpy() == 0)[:, None]
            kernel.assign(kernel.numpy() + _TRACE * is_empty * kernel.constraint.rows.numpy())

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


def _beside_in_fit() -> tuple[list[keras.callbacks.Callback], Any]:
    """Find the running `fit`'s callbacks that remember a best epoch, and its data adapter.

    Keras tells a callback of neither, so they are looked up on the stack.
    """
    frame, callbacks, batches = inspect.currentframe(), [], None
    while frame and batches is None:
        if isinstance(caller := frame.f_locals.get("self"), keras.callbacks.CallbackList):
            callbacks = caller.callbacks
        batches = frame.f_locals.get("epoch_iterator")
        frame = frame.f_back
    monitors = EarlyStopping | ModelCheckpoint | ReduceLROnPlateau
    found = [each for each in callbacks if isinstance(each, monitors)]
    return found, getattr(batches, "data_adapter", None)


def _groups(structure: Structure) -> np.ndarray:
    """Return each feature's group, counting from 0, as the penalties have them."""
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
