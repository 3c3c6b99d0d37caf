"""List a Sequential or Functional model's steps, so that they can be read and run again."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
from keras import tree


@dataclass(frozen=True, eq=False)
class Value:
    """A value is a tensor that passes between steps."""

    shape: tuple[Any, ...]
    dtype: str
    name: str

    @classmethod
    def like(cls, tensor: keras.KerasTensor) -> "Value":
        return cls(tuple(tensor.shape), tensor.dtype, tensor.name)


@dataclass(frozen=True, eq=False)
class Step:
    """A step is one call of a layer, or of an operation such as `+`."""

    op: Any
    args: tuple[Any, ...]  # with a Value in each tensor's place
    kwargs: dict[str, Any]
    outputs: list[Value]

    @property
    def inputs(self) -> list[Value]:
        return [item for item in tree.flatten((self.args, self.kwargs)) if isinstance(item, Value)]

    @property
    def label(self) -> str:
        return f"layer {self.op.name!r} ({type(self.op).__name__})"

    def apply(self, op: Any, tensors: Mapping[Value, Any], **defaults: Any) -> Any:
        """Call `op` as this step called its own."""
        args, kwargs = tree.map_structure(
            lambda item: tensors[item] if isinstance(item, Value) else item,
            (self.args, self.kwargs),
        )
        return op(*args, **(defaults if isinstance(op, keras.Layer) else {}) | kwargs)


Call = Callable[[Step, dict[Value, Any]], Any]


class Graph:
    """This holds the steps of `model` in running order.

    An inner model is one step, unless it is `opened`.
    """

    def __init__(self, model: keras.Model, opened: Collection[keras.Model] = ()) -> None:
        self.model, self._opened = model, opened
        self.steps: list[Step] = []
        self.inputs = [Value.like(tensor) for tensor in model.inputs]
        self.outputs = self._add(model, self.inputs, {})
        needed, steps = set(self.outputs), []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        self.steps = steps[::-1]
        self.n_calls = Counter(step.op for step in self.steps)
        self.readers: dict[Value, list[Step]] = defaultdict(list)
        for step in self.steps:
            for value in step.inputs:
                self.readers[value].append(step)

    def run(self, inputs: Mapping[Value, Any], call: Call) -> list[Any]:
        """Return the outputs, when `call` performs each step. A tensor that is left out is None."""
        tensors = dict(inputs)
        for step in self.steps:
            result = call(step, {value: tensors.get(value) for value in step.inputs})
            tensors.update(zip(step.outputs, tree.flatten(result), strict=False))
        return [tensors[value] for value in self.outputs]

    def chain(self, value: Value) -> Iterator[Step]:
        """Return the steps behind `value`, for as long as each is the only reader and reads only
        that.
        """
        while len(self.readers[value]) == 1 and value not in self.outputs:
            (step,) = self.readers[value]
            if len(step.inputs) > 1 or len(step.outputs) > 1 or self.n_calls[step.op] > 1:
                return
            yield step
            (value,) = step.outputs

    @property
    def is_chain(self) -> bool:
        return len(self.inputs) == 1 and len(list(self.chain(self.inputs[0]))) == len(self.steps)

    def downstream(self, steps: Collection[Step]) -> list[Step]:
        """Return these steps, and all that depend on them."""
        reached: set[Value] = set()
        for step in self.steps:
            if step in steps or reached.intersection(step.inputs):
                reached.update(step.outputs)
        return [step for step in self.steps if reached.intersection(step.outputs)]

    def _add(self, model: keras.Model, inputs: list[Value], forced: dict[str, Any]) -> list[Value]:
        values = dict(zip(map(id, model.inputs), inputs, strict=True))
        by_depth = keras.Function(model.inputs, model.outputs)._nodes_by_depth
        nodes = [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]
        final = set(map(id, self.model.outputs))
        for node in nodes:
            if node.is_input:
                continue
            op = node.operation
            args, kwargs = tree.map_structure(
                lambda item: values[id(item)] if isinstance(item, keras.KerasTensor) else item,
                (node.arguments.args, _own_keywords(node)),
            )
            kwargs = (forced if isinstance(op, keras.Layer) else {}) | kwargs
            step = Step(op, args, kwargs, [Value.like(tensor) for tensor in node.outputs])
            outputs = step.outputs
            if op in self._opened:
                training = {key: kwargs[key] for key in kwargs.keys() & {"training"}}
                inner = self._add(op, step.inputs[: len(op.inputs)], training)
                if len(inner) == 1 and id(node.outputs[0]) in final:  # a loss may go by this name
                    self.steps.append(
                        Step(keras.layers.Identity(name=op.name), (*inner,), {}, outputs)
                    )
                else:
                    outputs = inner
            else:
                self.steps.append(step)
            values.update(zip(map(id, node.outputs), outputs, strict=True))
        return [values[id(tensor)] for tensor in model.outputs]


def has_graph(op: object) -> bool:
    """Tell whether this is a built Sequential or Functional model."""
    is_model = isinstance(op, keras.Sequential | keras.Function) and hasattr(op, "layers")
    return is_model and bool(getattr(op, "inputs", None))


def all_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """Return the layers of `model` and of the models inside it."""
    for layer in model.layers:
        yield from all_layers(layer) if has_graph(layer) else [layer]


def _own_keywords(node: Any) -> dict[str, Any]:
    """Return those that the user passed. Keras passes masks on by itself, and will do so again."""
    automatic = {id(getattr(tensor, "_keras_mask", None)) for tensor in node.input_tensors}
    automatic.add(id(None))
    return {
        key: value
        for key, value in node.arguments.kwargs.items()
        if not (key.endswith("mask") and automatic.issuperset(map(id, tree.flatten(value))))
    }
