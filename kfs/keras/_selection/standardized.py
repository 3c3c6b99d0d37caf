"""Copy a model for fine-tuning, so that its ports read standardised lanes, and go back again.

Only on such lanes does a row's norm say how much its feature matters.
"""

import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._deploy.calling import as_outputs
from kfs.keras._selection.rows import Rows
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Step, Value, all_layers, has_graph
from kfs.keras._surgery.lanes import NO_LANE, Port
from kfs.keras._surgery.rebuild import Copier, Edit, computes_in_floats
from kfs.keras._surgery.structure import Structure

_FAR = 3.0  # standard deviations
AtPort = Callable[[Port, tf.Tensor], tf.Tensor]


class Standardized:
    """At a port with rows, the layer reads (value − centre) / scale, and its kernel is rewritten
    to match. At any other port, a gate for each lane fades the value toward its centre."""

    def __init__(
        self, structure: Structure, compiled: keras.Model, rows: Rows, rng: np.random.Generator
    ) -> None:
        """The copy takes the loss of `compiled`."""
        _check_gates(structure)
        self.structure, n_lanes = structure, len(structure.lanes.owner)
        graph = structure.graph
        self._mixed = set(graph.downstream({port.step for port in structure.ports}))
        copier = Copier({step.op: self._edit(step) for step in graph.steps})
        self.model, self._copies = copier.model(graph), copier.copies
        self._compile(compiled, rng)
        self.gates = keras.Variable(np.ones((n_lanes, 1), "f4"), name="gates")
        # Each tensor with rows for lanes, and the lane of each row.
        self.blocks: list[tuple[keras.Variable, np.ndarray]] = []
        self._centre: dict[Port, np.ndarray] = {}
        self._scale: dict[Port, np.ndarray] = {}
        self.varies = np.zeros(n_lanes, bool)
        self.sample = np.zeros((min(len(rows), recipe.STATISTICS_ROWS), n_lanes), "f4")
        order = rng.permutation(len(rows))
        self.sampled = order[: len(self.sample)]  # the positions of the sample's rows
        self._measure(rows, order, rng)
        for port in structure.ports:
            self._rewrite(port)
        if gated := [port.value for port in structure.rigid_ports]:
            lanes = np.arange(n_lanes)
            is_gated = np.isin(lanes, structure.lanes.among(gated))
            self.blocks.append((self.gates, np.where(is_gated, lanes, NO_LANE)))
        self._normalizers = self._freeze_batch_statistics()

    @property
    def variables(self) -> list[keras.Variable]:
        """Return what is trained: the blocks, and whatever the user didn't freeze."""
        shifts = [layer.beta for layer in self._normalizers if layer.center]
        every = [*(block for block, _ in self.blocks), *self.model.trainable_weights, *shifts]
        return list({id(variable): variable for variable in every}.values())

    @property
    def mixing_variables(self) -> list[keras.Variable]:
        """Return those that are trained, from the ports on."""
        layers = (self._copies[step.op] for step in self._mixed)
        behind = {id(each) for layer in layers for each in getattr(layer, "weights", [])}
        return [variable for variable in self.variables if id(variable) in behind]

    @property
    def last_dense_layers(self) -> dict[int, keras.layers.Dense]:
        """Return the layers by the position of the output that each gives."""
        graph = self.structure.graph
        return {
            graph.outputs.index(step.outputs[0]): self._copies[step.op]
            for step in graph.steps
            if step.outputs[0] in graph.outputs and kinds.kind(step.op) == "Dense"
        }

    @property
    def kernels(self) -> list[tuple[keras.Variable, keras.Variable | None]]:
        """Return those of all ports, with their biases."""
        return [pair for port in self.structure.ports for pair in self._kernels(port)]

    def __call__(self, x: list[Any], training: bool, watch: AtPort | None = None) -> Any:
        """Return the outputs. `watch` sees each port's standardised lanes on their way in."""

        def at_port(port: Port, tensor: tf.Tensor) -> tf.Tensor:
            dtype = tf.float64 if tensor.dtype == tf.float64 else tf.float32
            centre, scale = (tf.constant(each[port], dtype) for each in (self._centre, self._scale))
            lanes = tf.cast((tf.cast(tensor, dtype) - centre) / scale, tf.float32)
            lanes = watch(port, lanes) if watch else lanes
            if not port.has_rows:
                gates = tf.gather(
                    tf.concat([self.gates[:, 0], [1.0]], 0), port.lanes % (len(self.varies) + 1)
                )
                lanes = tf.cast(centre, tf.float32) + tf.cast(scale, tf.float32) * gates * lanes
            if (mask := getattr(tensor, "_keras_mask", None)) is not None:
                lanes._keras_mask = mask
            return lanes

        return self._run(x, training, at_port)

    def calibrate(self, x: list[Any]) -> None:
        """Give the frozen BatchNormalization layers the statistics of these rows."""
        if self._normalizers:
            for layer in self._normalizers:
                layer.trainable, layer.momentum = True, 0.0
            self(x, training=True)
            for layer in self._normalizers:
                layer.trainable = False

    def weights(self) -> dict[Any, list[np.ndarray]]:
        """Return, for each of the user's layers, what the copy has learnt, back in the user's
        units.
        """
        state = self.model.get_weights()
        for port in self.structure.ports:
            for kernel, bias in self._kernels(port):
                kernel.assign(rows := kernel.numpy() / self._scale[port][:, None])
                _shift(bias, -self._centre[port] * _absorbs_a_shift(port), rows)
        layers = (op for op in self._copies if isinstance(op, keras.Layer) and not has_graph(op))
        weights = {layer: self._copies[layer].get_weights() for layer in layers}
        self.model.set_weights(state)
        return {layer: values for layer, values in weights.items() if values}

    @property
    def centres(self) -> dict[Port, np.ndarray]:
        """Return the centres that are in no bias: see `cut`."""
        ports = (port for port in self._centre if not (port.has_rows and _absorbs_a_shift(port)))
        return {port: self._centre[port] for port in ports}

    def _run(self, x: list[Any], training: bool, at_port: AtPort) -> Any:
        graph, ports = self.structure.graph, self.structure.ports

        def call(step: Step, tensors: dict[Value, Any]) -> Any:
            tensors |= {p.value: at_port(p, tensors[p.value]) for p in ports if p.step is step}
            return step.apply(self._copies[step.op], tensors, training=training)

        inputs = {
            value: self._as_input(value, part) for value, part in zip(graph.inputs, x, strict=True)
        }
        return as_outputs(graph.model, graph.run(inputs, call))

    def _as_input(self, value: Value, part: Any) -> tf.Tensor:
        tensor = tf.convert_to_tensor(part)
        if tensor.shape.rank > len(value.shape):  # the model began by flattening it
            tensor = tf.reshape(tensor, [-1, value.shape[1]])
        return tensor if value.dtype == "string" else tf.cast(tensor, value.dtype)

    def _edit(self, step: Step) -> Edit:
        """Everything trains in float32. Scaling that comes before the ports stays as it is."""
        is_before = step not in self._mixed and step.outputs[0] not in self.structure.lanes.branches
        is_wide = getattr(step.op, "compute_dtype", None) == "float64" and step not in self._mixed
        config: dict[str, Any] = {}
        if computes_in_floats(step.op) and not is_wide:
            config["dtype"] = "float32"
        if is_before and kinds.kind(step.op) == "BatchNormalization":
            config["trainable"] = False
        return Edit(config, skip=is_before and kinds.kind(step.op) in kinds.RANDOM)

    def _compile(self, compiled: keras.Model, rng: np.random.Generator) -> None:
        for variable in self.model.non_trainable_variables:
            if variable.name == "seed_generator_state":  # dropout and noise
                variable.assign([rng.integers(2**31), 0])
        with warnings.catch_warnings(action="ignore"):  # Keras warns when it serializes a lambda
            loss_weights = compiled.get_compile_config()["loss_weights"]
        self.model.compile(optimizer=None, loss=compiled.loss, loss_weights=loss_weights)

    def _measure(self, rows: Rows, order: np.ndarray, rng: np.random.Generator) -> None:
        """Measure each port's centre and scale over all rows, and sample the standardised lanes."""
        moments = {port: _Moments() for port in self.structure.ports}
        at_once = rows.n_at_once
        for first in range(0, len(rows), at_once):
            positions = order[first : first + at_once]
            # One place in time or space a row, the same for every port.
            places = rng.random(len(positions))[: max(len(self.sample) - first, 0)]

            def note(port: Port, tensor: tf.Tensor, places: np.ndarray = places) -> tf.Tensor:
                moments[port].add(tensor, places)
                return tensor

            self._run(rows.take(positions)["x"], False, note)
        for port, found in reversed(moments.items()):  # so that a lane's first port stands for it
            is_lane = port.lanes != NO_LANE
            centre = found.mean * is_lane * self._is_centred(port, found)
            if kinds.kind(port.step.op) in kinds.ROW_NORMALIZERS:
                # Constants at the means would shrink the spread that such a layer divides by.
                centre += np.sqrt(found.variance) * is_lane * np.resize([1, -1], len(centre))
            spread = np.sqrt(found.variance + np.square(found.mean - centre))
            self._centre[port], self._scale[port] = (
                centre,
                np.where(is_lane & found.varies, spread, 1),
            )
            self.varies[port.lanes[is_lane & found.varies]] = True
            standardised = (np.concatenate(found.sample) - centre) / self._scale[port]
            self.sample[:, port.lanes[is_lane]] = standardised[:, is_lane]

    def _is_centred(self, port: Port, found: "_Moments") -> bool:
        """Where no bias can undo it exactly, centring costs the compact model a layer. That pays
        for values far from zero, as long as something adds an offset afterwards."""
        if not port.has_rows or _absorbs_a_shift(port):
            return True
        is_far = found.varies & (np.square(found.mean) > _FAR**2 * found.variance)
        following = [
            kinds.kind(step.op) for step in self.structure.graph.readers[port.step.outputs[0]]
        ]
        has_offset = kinds.has_bias(port.step.op) or following == ["BatchNormalization"]
        return has_offset and bool(is_far[port.lanes != NO_LANE].any())

    def _rewrite(self, port: Port) -> None:
        scale = self._scale[port][:, None].astype("f4")
        for kernel, bias in self._kernels(port):
            _shift(bias, self._centre[port], kernel.numpy())
            kernel.assign(kernel.numpy() * scale)
            kernel.regularizer = None
            kernel.constraint = kernel.constraint and _Rescaled(kernel.constraint, scale)
            if bias is not None:
                bias.constraint, bias.trainable = None, True
            self.blocks.append((kernel, port.lanes))

    def _kernels(self, port: Port) -> list[tuple[keras.Variable, keras.Variable | None]]:
        return kinds.input_kernels(self._copies[port.step.op]) if port.has_rows else []

    def _freeze_batch_statistics(self) -> list[keras.layers.BatchNormalization]:
        """They would undo any shrinking of the kernel before them, and with it the penalty."""
        normalizers = [
            layer
            for layer in all_layers(self.model)
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
        ]
        for layer in normalizers:
            layer.trainable = False
        return normalizers


class _Moments:
    """These are the moments of each entry of a tensor's last axis, taken a batch at a time."""

    def __init__(self) -> None:
        self.sample: list[np.ndarray] = []
        self._first: np.ndarray | None = None  # sums are of differences from it, for precision
        self._sums: Any = 0.0
        self._count = 0

    def add(self, tensor: tf.Tensor, places: np.ndarray) -> None:
        by_row = np.asarray(tensor, float).reshape(len(tensor), -1, tensor.shape[-1])
        self.sample.append(by_row[np.arange(len(places)), (places * by_row.shape[1]).astype(int)])
        values = by_row.reshape(-1, by_row.shape[-1])
        if (mask := getattr(tensor, "_keras_mask", None)) is not None and np.size(mask) == len(
            values
        ):
            values = values[np.ravel(mask)]
        if self._first is None:
            self._first = values[0]
        values = values - self._first
        self._sums += np.array([values.sum(axis=0), np.einsum("ij,ij->j", values, values)])
        self._count += len(values)

    @property
    def mean(self) -> np.ndarray:
        return self._first + self._sums[0] / self._count

    @property
    def variance(self) -> np.ndarray:
        return (self._sums[1] / self._count - np.square(self._sums[0] / self._count)).clip(0)

    @property
    def varies(self) -> np.ndarray:
        return self._sums[1] > 0


class _Rescaled(keras.constraints.Constraint):
    """This applies a kernel's constraint to its counterpart for standardised lanes."""

    def __init__(self, constraint: keras.constraints.Constraint, scale: np.ndarray) -> None:
        self.constraint, self.scale = constraint, scale

    def __call__(self, kernel: Any) -> Any:
        return self.constraint(kernel / self.scale) * self.scale


def _absorbs_a_shift(port: Port) -> bool:
    return kinds.has_bias(port.step.op) and not kinds.is_padded(port.step.op)


def _shift(bias: keras.Variable | None, by: np.ndarray, kernel: np.ndarray) -> None:
    """Add to the bias what the kernel makes of a constant input."""
    if bias is not None:
        values = bias.numpy().astype(float)
        # A GRU has a second row, for its state.
        np.atleast_2d(values)[0] += (by @ kernel).reshape(-1, kernel.shape[-1]).sum(axis=0)
        bias.assign(values)


def _check_gates(structure: Structure) -> None:
    """A code can't be faded out, nor replaced by an average."""
    fix = "Give each feature its own keras.Input, and Concatenate them once encoded."
    for port in structure.rigid_ports:
        if not ("float" in port.value.dtype or port.value.dtype == "uint8"):
            raise InputError(
                f"Can't select inside {port.step.label}, which reads {port.value.dtype}. {fix}"
            )
        if len(port.value.shape) < 2 or port.value.shape[-1] is None:
            raise InputError(
                f"Can't select inside {port.step.label}, which reads the shape "
                f"{port.value.shape}. Give its input a last axis of a fixed size."
            )
    for step in structure.graph.downstream({port.step for port in structure.rigid_ports}):
        if kinds.kind(step.op) in kinds.DISCRETE:
            raise InputError(
                f"Can't tell which features the codes of {step.label} come from. {fix}"
            )
