"""Training steps for a model whose loss and weights may be in any units."""

import math
from itertools import zip_longest
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree
from scipy import sparse
from sklearn.linear_model import Ridge

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.recipe import BATCH_SIZE
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import Trained
from kfs.keras._regularizers import L21m2, RowGroups, row_squares, traced
from kfs.keras._selection.layout import Layout
from kfs.keras._selection.rows import Batch, Rows
from kfs.keras._selection.standardized import Standardized
from kfs.keras._surgery.graph import all_layers
from kfs.keras._surgery.kinds import as_rows, from_rows
from kfs.keras._surgery.lanes import Port
from kfs.keras._update_rule import Adam, proximal_step

_STEPS_A_CALL = 100  # between calls, the step lengths catch up with the weights
_BYTES_A_CALL = 2**25  # of the batches' rows
_GATE_SIZE = 0.5  # a gate moves as a weight of this size would
_NARROWEST_GATE = 0.1  # shut gates would hide for good the features that matter only together
_ADAM = Adam(recipe.MOMENTUM, recipe.SQUARE_DECAY, epsilon=1e-30)  # a loss may be of any size


class Tuner:
    """The `Learner` for a user's model. One trace serves every stretch: lanes are masked.

    Elimination sees one kernel, in which a lane's rows from all blocks stand side by side.
    """

    def __init__(
        self, net: Standardized, rows: Rows, rng: np.random.Generator, verbose: bool
    ) -> None:
        self._net, self._rows, self._rng, self._verbose = net, rows, rng, verbose
        self._n_lanes = len(net.varies)
        self._live = np.arange(self._n_lanes)  # the lanes that are still in
        # By chance, a useless row gets this share of a batch's gradient from all the rows.
        self._alpha = float(np.clip(np.sqrt(BATCH_SIZE / len(rows)), *recipe.TUNING_ALPHA))
        self._variables = net.variables
        self._means = {id(v): tf.Variable(tf.zeros(v.shape, v.dtype)) for v in self._variables}
        self._squares = {id(v): tf.Variable(0.0, dtype=v.dtype) for v in self._variables}
        self._n_steps = tf.Variable(0.0)
        self._layout = [Layout(lanes, block.shape, self._n_lanes) for block, lanes in net.blocks]
        self.loss()  # a loss that can't take this y fails more clearly outside a trace
        vector = tf.TensorSpec([None])
        self._compiled = tf.function(self._run, autograph=False).get_concrete_function(
            tree.map_structure(_spec_of_steps, rows.take(np.zeros((1, BATCH_SIZE), int))),
            *(vector, tf.TensorSpec([len(self._variables)]), tf.TensorSpec([self._n_lanes + 1])),
            *(tf.TensorSpec([]), RowGroups(tf.TensorSpec([None], tf.int32), vector, vector)),
        )

    def train(self, candidates: Candidates) -> Trained:
        self.run(recipe.TUNING_STEPS, candidates)
        self._finish(f"{candidates.size:,} left")
        # Zero rows tie, and the one that the loss wants back least should go first.
        pull, kernel = self._side_by_side(pulls=True), self._side_by_side()
        kernel -= 1e-6 * np.abs(kernel).max() * pull / (np.abs(pull).max() + 1e-30)
        # The slopes ride along as further columns of the kernel, since a removal moves both alike.
        parts = (kernel[self._live], np.nan_to_num(self._slopes()[self._live]))
        weights = [
            np.full(part.shape[1], share / (np.square(part, dtype=float).sum() + 1e-300))
            for part, share in zip(parts, (recipe.TUNING_WEIGHTS_SHARE, 1.0), strict=True)
        ]
        sensitivity = sparse.diags_array(np.concatenate(weights))
        sample = self._net.sample[:, self._live]
        return Trained(np.hstack(parts), sensitivity, sample, noisiness=0.7)

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        self._live, units = self._live[staying], self._typical_weights()
        full = np.zeros((self._n_lanes + 1, sum(each.width for each in self._layout)))
        full[self._live] = kernel[staying, : full.shape[1]]
        is_live, first = self._is_live(), 0
        for at, ((block, lanes), layout) in enumerate(
            zip(self._net.blocks, self._layout, strict=True)
        ):
            values, first = full[:, first : first + layout.width], first + layout.width
            rows = as_rows(block.numpy())
            if block is not self._net.gates:  # no gate makes up for another
                rows = np.where(layout.is_lane, layout.rows(values) * units[at], rows)
            block.assign(from_rows(rows * is_live[lanes, None], block.shape))

    def keep_only(self, lanes: np.ndarray) -> None:
        """Move the other lanes' weights onto these, as far as their values predict them."""
        kernel, sample = self._side_by_side(), self._net.sample
        self._live = np.arange(self._n_lanes)
        others = np.delete(sample, lanes, axis=1) @ np.delete(kernel, lanes, axis=0)
        if others.any():
            ridge = Ridge(0.01 * len(others), fit_intercept=False).fit(sample[:, lanes], others)
            kernel[lanes] += ridge.coef_.reshape(kernel.shape[1], -1).T
        self.narrow(lanes, kernel)

    def refit(self) -> None:
        epochs = recipe.TUNING_EPOCHS * len(self._rows) // BATCH_SIZE
        self.run(
            int(np.clip(math.inf if self._rows.is_streamed else epochs, *recipe.TUNING_REFIT_STEPS))
        )
        self._finish("Refitted")

    def run(self, n_steps: int, candidates: Candidates | None = None) -> None:
        """Train the candidates under the ℓ2,1-2 penalty, or refit at a falling rate."""
        rates = np.linspace(recipe.TUNING_RATE, recipe.TUNING_RATE if candidates else 0, n_steps)
        at_once = min(_BYTES_A_CALL // (BATCH_SIZE * self._rows.bytes_a_row) + 1, _STEPS_A_CALL)
        alpha, groups = self._penalty(candidates)
        for first in range(0, n_steps, at_once):
            some = rates[first : first + at_once]
            self._compiled(
                tree.map_structure(tf.constant, self._rows.draw(len(some), BATCH_SIZE)),
                *(tf.constant(each, tf.float32) for each in (some, self._typical_weights())),
                *(tf.constant(each, tf.float32) for each in (self._is_live(), alpha)),
                groups,
            )

    def state(self) -> list[np.ndarray]:
        return [variable.numpy() for variable in (*self._net.model.weights, self._net.gates)]

    def restart(self, state: list[np.ndarray]) -> None:
        """Go back to an earlier `state`, and forget the gradients so far."""
        self._net.model.set_weights(state[:-1])
        self._net.gates.assign(state[-1])
        for slot in (*self._means.values(), *self._squares.values(), self._n_steps):
            slot.assign(tf.zeros_like(slot))

    def calibrate(self) -> None:
        self._net.calibrate(self._spread_rows()["x"])

    def loss(self) -> float:
        """The loss on a few thousand evenly spaced rows, or infinity if it is NaN."""
        return float(np.nan_to_num(self._loss(self._spread_rows(), training=False), nan=np.inf))

    def _finish(self, stage: str) -> None:
        if not all(np.isfinite(block.numpy()).all() for block, _ in self._net.blocks):
            raise InputError(
                "The loss's gradient became NaN or infinite while fine-tuning. "
                "Check that y suits the loss, and that the loss is finite for any prediction."
            )
        if self._verbose:
            print(f"{stage}: loss {self.loss():.4g}", flush=True)

    def _spread_rows(self) -> Batch:
        count = self._rows.n_at_once
        return self._rows.take(np.arange(0, len(self._rows), len(self._rows) // count + 1))

    def _is_live(self) -> np.ndarray:
        """For each lane, and last for `NO_LANE`."""
        lanes = self._net.structure.lanes
        return lanes.staying(lanes.owner[self._live])

    def _penalty(self, candidates: Candidates | None) -> tuple[float, RowGroups]:
        if candidates is None:
            return 0.0, RowGroups.of(np.zeros(self._n_lanes, int))
        group_of_lane = np.zeros(self._n_lanes, "i4")  # a masked lane adds nothing to a norm
        group_of_lane[self._live] = candidates.group_of_input
        # A direction has unit mean square, so a group's typical norm is the root of its size.
        n_weights = np.sum([layout.n_weights for layout in self._layout], axis=0)[self._live]
        sizes = np.bincount(candidates.group_of_input, n_weights).clip(1)
        weights, penalized = np.sqrt(sizes / sizes.min()), ~candidates.required
        groups = RowGroups(group_of_lane, weights.astype("f4"), penalized.astype("f4"))
        return self._alpha * math.sqrt(sizes.min()), groups

    def _side_by_side(self, *, pulls: bool = False) -> np.ndarray:
        """A row a lane: its weights, each block's in units of their own, or their gradients."""
        units = self._typical_weights()
        parts = [
            layout.by_lane(
                as_rows(self._means[id(block)].numpy() if pulls else block.numpy() / unit)
            )
            for (block, _), layout, unit in zip(self._net.blocks, self._layout, units, strict=False)
        ]
        return np.hstack(parts)[:-1]

    def _slopes(self) -> np.ndarray:
        """For each lane, how a random mix of the outputs moves with it, on a sample of rows."""
        seen: dict[Port, tf.Tensor] = {}
        with tf.GradientTape() as tape:

            def watch(port: Port, lanes: tf.Tensor) -> tf.Tensor:
                tape.watch(lanes)
                return seen.setdefault(port, lanes)

            outputs = tree.flatten(self._net(self._rows.draw(2 * BATCH_SIZE)["x"], False, watch))
        outputs = [each for each in outputs if each.dtype.is_floating]
        mixes = [tf.constant(self._rng.standard_normal(each.shape), each.dtype) for each in outputs]
        zero = tf.UnconnectedGradients.ZERO
        found = tape.gradient(outputs, list(seen.values()), mixes, unconnected_gradients=zero)
        slopes = np.zeros((self._n_lanes + 1, 2 * BATCH_SIZE))
        for port, gradient in zip(seen, found, strict=True):
            values = (
                tf.convert_to_tensor(gradient).numpy().reshape(2 * BATCH_SIZE, -1, len(port.lanes))
            )
            # With random signs, places in time or space add their squares and don't cancel.
            signs = (
                self._rng.choice([-1.0, 1.0], values.shape[:2]) if values.shape[1] > 1 else [[1]]
            )
            np.add.at(slopes, port.lanes, (values * np.expand_dims(signs, 2)).sum(axis=1).T)
        return slopes[:-1]

    def _typical_weights(self) -> np.ndarray:
        """A variable moves in proportion to its layer's kernel, whatever the data's units."""
        sizes = {id(self._net.gates): _GATE_SIZE}
        for layer in all_layers(self._net.model):
            matrices = {id(each): each.numpy() for each in layer.weights if each.ndim > 1}
            own = {
                key: np.linalg.norm(values.astype(float)) / math.sqrt(np.count_nonzero(values))
                for key, values in matrices.items()
                if values.any()
            }
            sizes |= {id(each): next(iter(own.values())) for each in layer.weights if own} | own
        return np.array([sizes.get(id(variable), 0.1) for variable in self._variables])

    def _run(
        self,
        batches: Batch,
        rates: tf.Tensor,
        sizes: tf.Tensor,
        live: tf.Tensor,
        alpha: tf.Tensor,
        groups: RowGroups,
    ) -> None:
        penalty, penalized = traced(L21m2, alpha, groups), tf.sign(alpha)
        places = [lanes % (self._n_lanes + 1) for _, lanes in self._net.blocks]
        masks = [tf.gather(live, lanes) for lanes in places]
        each_size = tf.unstack(sizes)

        def step(done: tf.Tensor) -> list[tf.Tensor]:
            self._n_steps.assign_add(1.0)
            batch, rate = tree.map_structure(lambda part: tf.gather(part, done), (batches, rates))
            parts = zip_longest(self._variables, self._gradients(batch), each_size, masks)
            moved = [self._moved(*part, rate, penalized) for part in parts]
            # The proximal step only scales each lane, so it can be taken on the lanes' norms.
            # A lane that is out gets the norm 0, and so the factor 0.
            squares = [row_squares(moved[at]) / each_size[at] ** 2 for at in range(len(places))]
            by_lane = tf.math.unsorted_segment_sum(
                tf.concat(squares, 0), np.concatenate(places), self._n_lanes + 1
            )
            norms = tf.sqrt(by_lane * live)[:-1, None]
            factors = tf.math.divide_no_nan(penalty.proximal(norms, rate), norms)
            factors = tf.concat([factors, [[1.0]]], axis=0)
            for variable, value, lanes in zip_longest(self._variables, moved, places):
                if lanes is not None:
                    value *= tf.gather(factors, lanes)
                if variable is self._net.gates:
                    value = _reopened(value, (live[:-1] * (lanes < self._n_lanes))[:, None])
                variable.assign(variable.constraint(value) if variable.constraint else value)
            return [done + 1]

        tf.while_loop(lambda done: done < tf.size(rates), step, [0], parallel_iterations=1)

    def _moved(
        self,
        variable: keras.Variable,
        gradient: tf.Tensor,
        size: tf.Tensor,
        mask: tf.Tensor | None,
        rate: tf.Tensor,
        penalized: tf.Tensor,
    ) -> tf.Tensor:
        """After the gradient step. A block has a `mask` of its live rows, and the rest decay."""
        mean, square = self._means[id(variable)], self._squares[id(variable)]
        weight, length = variable, tf.cast(rate * size, variable.dtype)
        if mask is None:
            squared = 2 * tf.nn.l2_loss(gradient) / math.prod(variable.shape)
            if variable.ndim > 1:
                weight *= tf.cast(1 - recipe.TUNING_DECAY * rate * penalized, variable.dtype)
        else:
            n_live = tf.reduce_sum(mask) * (math.prod(variable.shape) // variable.shape[-2])
            squared = tf.math.divide_no_nan(tf.reduce_sum(row_squares(gradient) * mask), n_live)
        if variable is self._net.gates:
            length *= penalized  # they stay open in the refit
        new_square, gain = _ADAM.gain(square, squared, tf.cast(self._n_steps, square.dtype))
        square.assign(new_square)
        direction = mean.assign(_ADAM.direction(mean, gradient))
        # Where nothing is live, the gain is huge and the step must be none.
        return proximal_step(weight, direction, length * gain * tf.sign(new_square), None)

    def _loss(self, batch: Batch, training: bool) -> tf.Tensor:
        outputs = self._net(batch["x"], training)
        return self._net.model.compute_loss(None, batch["y"], outputs, batch.get("weights"))

    def _gradients(self, batch: Batch) -> list[tf.Tensor]:
        values = [variable.value for variable in self._variables]
        with tf.GradientTape() as tape:
            tape.watch(values)  # some were frozen
            loss = self._loss(batch, training=True)
        found = tape.gradient(loss, values, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        return list(map(tf.convert_to_tensor, found))  # an Embedding's is sparse


def _reopened(gates: tf.Tensor, is_live: tf.Tensor) -> tf.Tensor:
    """The widest gate stays at 1, or later layers would make up for all of them closing."""
    gates = tf.math.divide_no_nan(gates, tf.reduce_max(gates * is_live))
    return tf.maximum(gates, _NARROWEST_GATE) * is_live


def _spec_of_steps(part: Any) -> tf.TensorSpec:
    return tf.TensorSpec([None, *part.shape[1:]], tf.constant(part).dtype)
