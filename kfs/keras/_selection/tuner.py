"""Train steps for a model whose loss and weights may be in any units."""

import math
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
import tensorflow as tf
from keras import tree
from scipy import sparse
from sklearn.linear_model import Ridge

from kfs._core.errors import InputError
from kfs._core.recipe import BATCH_SIZE, MOMENTUM, SQUARE_DECAY
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import Trained
from kfs.keras._regularizers import L21m2, RowGroups, row_squares, traced
from kfs.keras._selection import recipe
from kfs.keras._selection.layout import Layout
from kfs.keras._selection.rows import Batch, Rows
from kfs.keras._selection.scores import data_loss, mean_loss
from kfs.keras._selection.standardized import Standardized
from kfs.keras._selection.targets import are_classes, as_matrix
from kfs.keras._surgery.graph import all_layers
from kfs.keras._surgery.kinds import as_rows, from_rows
from kfs.keras._surgery.lanes import NO_LANE, Port
from kfs.keras._update_rule import Adam, Moments, take_step

_STEPS_A_CALL = 100  # between calls, the step lengths catch up with the weights
_BYTES_A_CALL = 2**25  # of the batches' rows
_GATE_SIZE = 0.5  # a gate moves as a weight of this size would
_NARROWEST_GATE = 0.1  # shut gates would hide for good the features that matter only together
_ADAM = Adam(MOMENTUM, SQUARE_DECAY, epsilon=1e-30, warms_up=True)  # a loss may be of any size
State = list[np.ndarray]  # the weights, and last the gates


class Tuner:
    """This is the `Learner` for a user's model. One trace serves every stretch: lanes are masked.

    Elimination sees one kernel, in which a lane's rows from all blocks stand side by side.
    """

    def __init__(self, net: Standardized, rows: Rows, rng: np.random.Generator) -> None:
        self._net, self.rows, self._rng = net, rows, rng
        self._n_lanes = len(net.varies)
        self._live = np.arange(self._n_lanes)  # the lanes that are still in
        self._variables = net.variables
        self._moments = Moments(
            tuple(tf.Variable(tf.zeros(variable.shape)) for variable in self._variables),
            tf.Variable(tf.zeros(len(self._variables))),
            tf.Variable(0.0),
        )
        y = as_matrix(net.model, rows.y) if net.structure.is_table else None
        # Only then is noise in the trace: on a long, wide table it would double a step's time.
        self.takes_noise = are_classes(y) and rows.are_few
        self._layout = [Layout(lanes, block.shape, self._n_lanes) for block, lanes in net.blocks]

    @property
    def path_steps(self) -> int:
        steps = (
            np.inf if self.rows.is_streamed else recipe.PATH_EPOCHS * len(self.rows) / BATCH_SIZE
        )
        return int(np.clip(steps, *recipe.PATH_STEPS))

    def train(self, candidates: Candidates, weights: np.ndarray) -> Trained:
        self.run_penalised(self.path_steps, candidates, weights)
        # Zero rows tie, and the one that the loss wants back least should go first.
        pull, kernel = self._side_by_side(pulls=True), self._side_by_side()
        kernel -= 1e-6 * np.abs(kernel).max() * pull / (np.abs(pull).max() + 1e-30)
        # The slopes ride along as further columns of the kernel, since a removal moves both alike.
        parts = (kernel[self._live], np.nan_to_num(self._slopes()[self._live]))
        scales = [
            np.full(part.shape[1], share / (np.square(part, dtype=float).sum() + 1e-300))
            for part, share in zip(parts, (recipe.WEIGHTS_SHARE, 1.0), strict=True)
        ]
        sensitivity = sparse.diags_array(np.concatenate(scales))
        sample = self._net.sample[:, self._live]
        return Trained(np.hstack(parts), sensitivity, sample, self._noisiness())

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

    def keep_only(self, lanes: np.ndarray, compensating: bool) -> None:
        """`compensating` moves other lanes' weights onto these, as far as these predict them."""
        kernel, sample = self._side_by_side(), self._net.sample
        self._live = np.arange(self._n_lanes)
        others = np.setdiff1d(np.flatnonzero(kernel.any(axis=1)), lanes)
        if compensating and (lost := sample[:, others] @ kernel[others].astype("f4")).any():
            ridge = Ridge(0.01 * len(lost), fit_intercept=False).fit(sample[:, lanes], lost)
            kernel[lanes] += ridge.coef_.reshape(kernel.shape[1], -1).T
        self.narrow(lanes, kernel)

    def mask(self) -> None:
        """Zero the rows of the lanes that are out."""
        self.keep_only(self._live, compensating=False)

    def run_penalised(
        self, n_steps: int, candidates: Candidates, weights: np.ndarray | float = 1.0
    ) -> None:
        """Train the candidates under the ℓ2,1-2 penalty, times each one's weight."""
        n_blocks = len(self._net.blocks)
        decays = np.where(np.arange(len(self._variables)) < n_blocks, 0, recipe.PATH_DECAY)
        self._steps(np.full(n_steps, recipe.RATE), decays, 0.0, *self._penalty(candidates, weights))

    def run(self, rates: np.ndarray, decay: float, noise: float) -> None:
        """Train without the penalty. At each step, the kernels lose `decay` times the rate, and
        the standardised lanes get that much `noise`."""
        decays = np.array([decay * (each is not self._net.gates) for each in self._variables])
        self._steps(rates, decays, noise, 0.0, RowGroups.of(np.zeros(self._n_lanes, int)))

    def state(self) -> State:
        return [variable.numpy() for variable in (*self._net.model.weights, self._net.gates)]

    def load(self, state: State) -> None:
        self._net.model.set_weights(state[:-1])
        self._net.gates.assign(state[-1])

    def restart(self, state: State) -> None:
        """Go back to an earlier `state`, and forget the gradients so far."""
        self.load(state)
        for slot in tree.flatten(self._moments):
            slot.assign(tf.zeros_like(slot))

    def calibrate(self) -> None:
        self._net.calibrate(self.rows.spread(self.rows.n_at_once).everything()["x"])

    def loss(self) -> float:
        """Return the loss on up to a few thousand of the training rows."""
        return mean_loss(self.evaluate, self.rows.spread(self.rows.n_at_once))

    def evaluate(self, batch: Batch) -> tuple[tf.Tensor, Any]:
        """Return the loss without regularizers, and the outputs."""
        return self._compiled_evaluation(tree.map_structure(tf.constant, batch))

    @cached_property
    def _compiled_evaluation(self) -> Any:
        def evaluate(batch: Batch) -> tuple[tf.Tensor, Any]:
            outputs = self._net(batch["x"], training=False)
            return data_loss(self._net.model, batch, outputs), outputs

        # Held-out rows may differ from the others in their types, and in having weights.
        traces: dict[str, Any] = {}

        def run(batch: Batch) -> Any:
            specs = tree.map_structure(_open_spec, batch)
            if repr(specs) not in traces:
                function = tf.function(evaluate, autograph=False)
                traces[repr(specs)] = function.get_concrete_function(specs)
            return traces[repr(specs)](batch)

        return run

    @cached_property
    def _compiled_steps(self) -> Any:
        vector, by_variable = tf.TensorSpec([None]), tf.TensorSpec([len(self._variables)])
        return tf.function(self._run, autograph=False).get_concrete_function(
            tree.map_structure(_open_spec, self.rows.take(np.zeros((1, BATCH_SIZE), int))),
            *(vector, by_variable, by_variable, tf.TensorSpec([self._n_lanes + 1])),
            *(
                tf.TensorSpec([]),
                tf.TensorSpec([]),
                RowGroups(tf.TensorSpec([None], tf.int32), vector, vector),
            ),
        )

    def _steps(
        self, rates: np.ndarray, decays: np.ndarray, noise: float, alpha: float, groups: RowGroups
    ) -> None:
        at_once = min(_BYTES_A_CALL // (BATCH_SIZE * self.rows.bytes_a_row) + 1, _STEPS_A_CALL)
        for first in range(0, len(rates), at_once):
            some = rates[first : first + at_once]
            numbers = (some, self._typical_weights(), decays, self._is_live(), noise, alpha)
            self._compiled_steps(
                tree.map_structure(tf.constant, self.rows.draw(len(some), BATCH_SIZE)),
                *(tf.constant(each, tf.float32) for each in numbers),
                groups,
            )
        if not all(np.isfinite(block.numpy()).all() for block, _ in self._net.blocks):
            raise InputError(
                "The loss's gradient became NaN or infinite while fine-tuning. "
                "Check that y suits the loss, and that the loss is finite for any prediction."
            )

    def _noisiness(self) -> float:
        """Measure the noise as the estimators do.

        It is 1 for classes, and for numbers thrice the residuals' share.
        """
        rows = self.rows.spread(self.rows.n_at_once)
        y = as_matrix(self._net.model, rows.y)
        if y is None or are_classes(y):
            return recipe.UNKNOWN_NOISINESS if y is None else 1.0
        (outputs,) = tree.flatten(self.evaluate(rows.everything())[1])
        y, outputs = (each - each.mean(axis=0) for each in (y, np.asarray(outputs, float)))
        explained = np.vdot(y, outputs) ** 2 / (np.vdot(y, y) * np.vdot(outputs, outputs) + 1e-300)
        return min(1.0, 3 * math.sqrt(max(1 - explained, 0)))

    def _is_live(self) -> np.ndarray:
        """Mask the live lanes. The last entry is for `NO_LANE`."""
        lanes = self._net.structure.lanes
        return lanes.staying(lanes.owner[self._live])

    def _penalty(
        self, candidates: Candidates, weights: np.ndarray | float
    ) -> tuple[float, RowGroups]:
        group_of_lane = np.zeros(self._n_lanes, "i4")  # a masked lane adds nothing to a norm
        group_of_lane[self._live] = candidates.group_of_input
        # A direction has unit mean square, so a group's typical norm is the root of its size.
        n_weights = np.sum([layout.n_weights for layout in self._layout], axis=0)[self._live]
        sizes = np.bincount(candidates.group_of_input, n_weights).clip(1)
        scales = weights * np.sqrt(sizes)
        groups = RowGroups.of(group_of_lane, candidates.required, weights=scales)
        # By chance, a useless row gets this share of a batch's gradient from all the rows.
        alpha = float(np.clip(np.sqrt(BATCH_SIZE / len(self.rows)), *recipe.ALPHA))
        return alpha * float(scales.min()), groups

    def _side_by_side(self, *, pulls: bool = False) -> np.ndarray:
        """Return a row a lane: its weights, each block's in units of their own, or their
        gradients.
        """
        blocks = (block for block, _ in self._net.blocks)
        each = zip(blocks, self._layout, self._typical_weights(), self._moments.means, strict=False)
        parts = [
            layout.by_lane(as_rows(mean.numpy() if pulls else block.numpy() / unit))
            for block, layout, unit, mean in each
        ]
        return np.hstack(parts)[:-1]

    def _slopes(self) -> np.ndarray:
        """Return, for each lane, how a random mix of the outputs moves with it, on a sample of
        rows.
        """
        seen: dict[Port, tf.Tensor] = {}
        with tf.GradientTape() as tape:

            def watch(port: Port, lanes: tf.Tensor) -> tf.Tensor:
                tape.watch(lanes)
                return seen.setdefault(port, lanes)

            outputs = tree.flatten(self._net(self.rows.draw(2 * BATCH_SIZE)["x"], False, watch))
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
        decays: tf.Tensor,
        live: tf.Tensor,
        noise: tf.Tensor,
        alpha: tf.Tensor,
        groups: RowGroups,
    ) -> None:
        penalty, penalized = traced(L21m2, alpha, groups), tf.sign(alpha)
        places = [lanes % (self._n_lanes + 1) for _, lanes in self._net.blocks]
        masks = [tf.gather(live, lanes) for lanes in places]
        each_size = tf.unstack(sizes)
        # The gates stay open in a refit.
        moving = tf.stack([penalized if v is self._net.gates else 1.0 for v in self._variables])

        def step(done: tf.Tensor) -> list[tf.Tensor]:
            batch, rate = tree.map_structure(lambda part: tf.gather(part, done), (batches, rates))
            moved = self._moved(
                self._gradients(batch, noise), masks, rate * sizes * moving, 1 - rate * decays
            )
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
                value = tf.cast(value, variable.dtype)
                variable.assign(variable.constraint(value) if variable.constraint else value)
            return [done + 1]

        tf.while_loop(lambda done: done < tf.size(rates), step, [0], parallel_iterations=1)

    def _moved(
        self, gradients: list[tf.Tensor], masks: list[tf.Tensor], rates: tf.Tensor, kept: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        """Return the variables after the gradient step.

        The blocks come first, with `masks` of their live rows, and each kernel keeps its share in
        `kept`.
        """
        weights = [
            tf.cast(variable.value, tf.float32) * share
            if variable.ndim > 1
            else tf.cast(variable.value, tf.float32)
            for variable, share in zip(self._variables, tf.unstack(kept), strict=True)
        ]
        squared = tf.stack([_mean_square(*each) for each in zip_longest(gradients, masks)])
        # Where nothing is live, the gain is huge and the step must be none.
        rates *= tf.sign(squared)
        moved, moments = take_step(_ADAM, weights, gradients, self._moments, rates, (), squared)
        for slot, value in zip(tree.flatten(self._moments), tree.flatten(moments), strict=True):
            slot.assign(value)
        return moved

    def _gradients(self, batch: Batch, noise: tf.Tensor) -> list[tf.Tensor]:
        def noisy(port: Port, lanes: tf.Tensor) -> tf.Tensor:
            seed = tf.stack([tf.cast(self._moments.count, tf.int32), 0])
            scales = noise * (port.lanes != NO_LANE).astype("f4")
            return lanes + scales * tf.random.stateless_normal(tf.shape(lanes), seed)

        values = [variable.value for variable in self._variables]
        with tf.GradientTape() as tape:
            tape.watch(values)  # some were frozen
            outputs = self._net(batch["x"], True, noisy if self.takes_noise else None)
            loss = self._net.model.compute_loss(None, batch["y"], outputs, batch.get("weights"))
        found = tape.gradient(loss, values, unconnected_gradients=tf.UnconnectedGradients.ZERO)
        return [
            tf.cast(tf.convert_to_tensor(each), tf.float32) for each in found
        ]  # some are sparse


def _mean_square(gradient: tf.Tensor, live_rows: tf.Tensor | None) -> tf.Tensor:
    size = math.prod(gradient.shape)
    if live_rows is None:
        return 2 * tf.nn.l2_loss(gradient) / size
    n_live = tf.reduce_sum(live_rows) * (size // gradient.shape[-2])
    return tf.math.divide_no_nan(tf.reduce_sum(row_squares(gradient) * live_rows), n_live)


def _reopened(gates: tf.Tensor, is_live: tf.Tensor) -> tf.Tensor:
    """The widest gate stays at 1, or later layers would make up for all of them closing."""
    gates = tf.math.divide_no_nan(gates, tf.reduce_max(gates * is_live))
    return tf.maximum(gates, _NARROWEST_GATE) * is_live


def _open_spec(part: Any) -> tf.TensorSpec:
    """Describe the tensor for any length of the first axis."""
    return tf.TensorSpec([None, *part.shape[1:]], tf.constant(part).dtype)
