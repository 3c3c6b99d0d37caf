"""Remove the hidden units between two Dense layers that change no output."""

from dataclasses import dataclass
from itertools import takewhile

import keras
import numpy as np

from kfs._core.errors import InputError
from kfs._elimination.pruning import Connection, Pruned, drop_dead_units
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Graph, Step
from kfs.keras._surgery.rebuild import Copier, Edit, default_initializers, narrowed

TOO_STRONG = (
    "The penalty is too strong for the loss. Train with a smaller alpha, or, if you gave small "
    "class or sample weights, scale them to a mean of 1."
)


@dataclass(frozen=True)
class _Link:
    """Units pass, each on its own, from `source` through `between` into `reader` alone."""

    source: Step
    between: list[Step]
    reader: Step

    def passed_on(self, sums: np.ndarray) -> np.ndarray:
        """Return what reaches the reader when the source's units have these sums."""
        dense, copier = self.source.op, Copier({}, in_float32=True)
        values = dense.activation(keras.ops.convert_to_tensor(sums[None], dense.variable_dtype))
        for step in self.between:
            layer = step.op
            if "16" in getattr(layer, "compute_dtype", ""):
                copier.call(step, {step.inputs[0]: keras.Input(sums.shape)})
            values = step.apply(
                copier.copies.get(layer, layer), {step.inputs[0]: values}, training=False
            )
        return np.asarray(values, np.float64)[0]


def without_dead_units(model: keras.Model) -> keras.Model:
    """Return a copy without the units that nothing reaches or reads, or `model` if it has none."""
    graph = Graph(model)
    links = [link for step in graph.steps if (link := _link_from(graph, step))]
    ends = {step.op for link in links for step in (link.source, link.reader)}
    pruned = {dense: Pruned(*dense.get_weights()) for dense in ends}
    drop_dead_units(
        [
            Connection(pruned[each.source.op], each.passed_on, pruned[each.reader.op])
            for each in links
        ]
    )
    for source, reader in ((link.source.op, link.reader.op) for link in links if graph.is_chain):
        if not (pruned[source].live_kernel.any() and pruned[reader].live_kernel.any()):
            raise InputError(
                f"Every unit between layers {source.name!r} and {reader.name!r} is dead, "
                f"so the model ignores its inputs. {TOO_STRONG}"
            )
    if all(each.units.all() for each in pruned.values()):
        return model
    edits = {dense: _resized(dense, *each.weights) for dense, each in pruned.items()}
    for link in links:
        edits |= {step.op: narrowed(step.op, pruned[link.reader.op].rows) for step in link.between}
    return Copier(edits).model(graph)


def _link_from(graph: Graph, source: Step) -> _Link | None:
    is_dense = kinds.kind(source.op) == "Dense" and graph.n_calls[source.op] == 1
    if not (is_dense and kinds.has_units(source.op) and len(source.outputs[0].shape) == 2):
        return None
    chain = list(graph.chain(source.outputs[0]))
    between = list(
        takewhile(lambda step: kinds.is_elementwise(step) or kinds.is_flatten(step), chain)
    )
    readers = [step for step in chain[len(between) :][:1] if kinds.kind(step.op) == "Dense"]
    return _Link(source, between, readers[0]) if readers else None


def _resized(dense: keras.layers.Dense, kernel: np.ndarray, bias: np.ndarray) -> Edit:
    use_bias = dense.use_bias or bool(bias.any())
    config = {"units": len(bias), "use_bias": use_bias, **default_initializers(dense)}
    return Edit(config, [kernel, bias] if use_bias else [kernel])
