"""Follow each feature from the model's inputs to the layers that mix it with others.

A *lane* is an entry of a tensor's last axis, for as long as it stays apart from the other
entries: through scaling and pooling, `Concatenate`, and the sums and products of residual and
cross networks. A column or a channel has one lane. A named input has a *branch* of layers to
itself, and a lane for each entry that comes out of that. Lanes end in *ports*.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Graph, Step, Value

NO_LANE = -1  # an entry that belongs to no feature, such as a hidden unit


@dataclass(frozen=True, eq=False)
class Port:
    """A port is a place where a step reads lanes and mixes them."""

    step: Step
    value: Value
    lanes: np.ndarray  # one for each entry of the value's last axis
    has_rows: bool  # the step reads them through rows of kernels, so it can do with fewer


class Lanes:
    """This holds the lanes of a graph, and their ports.

    Without `merging`, sums and products are ports.
    """

    def __init__(self, graph: Graph, is_named: bool, merging: bool) -> None:
        self._graph, self._merging = graph, merging
        # Every entry of every tensor gets a number, and those that must go together are joined.
        self._entries: dict[Value, np.ndarray] = {}
        self._n_entries = 0
        self._joins = [np.zeros((2, 0), int)]
        self._units: list[int] = []  # the entries that their layer can stop producing
        self._sources: dict[int, tuple[int, ...]] = {}  # where a lane starts, and its features
        self.branches: dict[Value, tuple[int, ...]] = {}
        if is_named:
            self._find_branches()
            self.n_features = len(graph.inputs)
        else:
            first = self._entries_of(graph.inputs[0]).tolist()
            self._sources, self.n_features = {j: (j,) for j in first}, len(first)
        mixing = [step for step in graph.steps if step.outputs[0] not in self.branches]
        graph.steps.sort(key=lambda step: step.outputs[0] not in self.branches)
        reads = [(step, value) for step in mixing for value in self._follow(step)]
        for value in graph.outputs:
            self._entries_of(value)

        lane_of_entry, is_joined, can_go = self._resolve()
        self.of_value = {
            value: lanes
            for value, entries in self._entries.items()
            if ((lanes := lane_of_entry[entries]) != NO_LANE).any()
        }
        self.ports = [
            Port(step, value, self.of_value[value], self._has_rows(step, value))
            for step, value in dict.fromkeys(reads)
            if value in self.of_value
        ]
        # Where a residual sum goes on into a layer that needs all of it, no unit of it can go.
        whole = [port.value for port in self.ports if not port.has_rows] + graph.outputs
        self.is_sound = can_go and not is_joined[self.among(whole)].any()

        features = list(self._sources.values())
        # A cross of two named inputs needs both, and its lanes take turns to count for each.
        self.owner = np.array([each[lane % len(each)] for lane, each in enumerate(features)])
        pairs = np.array([(lane, j) for lane, each in enumerate(features) for j in each]).T
        shape = (len(features), self.n_features)
        self.needs = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape)

    def among(self, values: list[Value]) -> np.ndarray:
        """Return the lanes that pass through any of these."""
        found = [self.of_value[value] for value in values if value in self.of_value]
        return np.setdiff1d(np.concatenate([[NO_LANE], *found]), NO_LANE)

    def features_in(self, values: list[Value]) -> np.ndarray:
        return np.unique(self.needs[self.among(values)].indices)

    def staying(self, kept: np.ndarray) -> np.ndarray:
        """Return a mask of the lanes that need only the features `kept`, and True for `NO_LANE`."""
        is_dropped = ~np.isin(np.arange(self.n_features), kept)
        return np.append(self.needs @ is_dropped == 0, True)

    def _find_branches(self) -> None:
        self.branches = {value: (at,) for at, value in enumerate(self._graph.inputs)}
        for step in self._graph.steps:
            if all(value in self.branches for value in step.inputs):
                owners = {self.branches[value] for value in step.inputs}
                if len(owners) == 1 or kinds.kind(step.op) == "HashedCrossing":
                    features = tuple(sorted(set().union(*owners)))
                    self.branches |= dict.fromkeys(step.outputs, features)

    def _entries_of(self, value: Value) -> np.ndarray:
        if value not in self._entries:
            width = (value.shape[-1] if len(value.shape) > 1 else None) or 1
            self._entries[value] = self._n_entries + np.arange(width)
            self._n_entries += width
            if value in self.branches:
                self._sources |= dict.fromkeys(self._entries[value].tolist(), self.branches[value])
        return self._entries[value]

    def _follow(self, step: Step) -> list[Value]:
        """Pass the entries of the step's inputs on to its output, and return those that end."""
        inputs, output = step.inputs, step.outputs[0]
        entries = [self._entries_of(value) for value in inputs]
        width = output.shape[-1] if len(output.shape) > 1 else None
        if self._graph.n_calls[step.op] > 1 or width is None:
            return inputs
        if kinds.is_concatenation(step):
            self._entries[output] = np.concatenate(entries)
        elif len(inputs) == 1 and (kinds.keeps_channels(step) or kinds.is_flatten(step)):
            self._entries[output] = np.tile(entries[0], width // len(entries[0]))
        elif self._is_flattened_embedding(step):
            self._entries[output] = np.repeat(entries[0], width)  # as they will be once flat
        elif self._merging and kinds.is_merge(step) and not self.branches.keys() & set(inputs):
            wide = [each for each in entries if len(each) == width]
            self._joins += [np.array([wide[0], each]) for each in wide[1:]]
            self._entries[output] = wide[0]
            return [value for value in inputs if len(self._entries[value]) != width]
        else:
            if kinds.has_units(step.op):
                self._units += self._entries_of(output).tolist()
            return inputs
        return []

    def _is_flattened_embedding(self, step: Step) -> bool:
        if kinds.kind(step.op) != "Embedding" or len(step.inputs[0].shape) != 2:
            return False
        following = next(self._graph.chain(step.outputs[0]), None)
        return following is not None and kinds.is_flatten(following)

    def _has_rows(self, step: Step, value: Value) -> bool:
        is_only_input = value is step.inputs[0] and step.inputs.count(value) == 1
        is_alone = is_only_input and self._graph.n_calls[step.op] == 1
        return is_alone and bool(kinds.input_kernels(step.op))

    def _resolve(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return each entry's lane, which lanes were joined to others, and whether all of those can
        go.
        """
        joins, sources = np.hstack(self._joins), np.array(list(self._sources), int)
        edges = sparse.coo_array((np.ones(joins.shape[1]), tuple(joins)), (self._n_entries,) * 2)
        n_parts, part = connected_components(edges, directed=False)
        lane_of_part = np.full(n_parts, NO_LANE)
        lane_of_part[part[sources]] = np.arange(len(sources))
        others = np.delete(part, np.append(sources, self._units).astype(int))
        is_apart = len(np.unique(part[sources])) == len(sources)
        can_go = is_apart and bool((lane_of_part[others] == NO_LANE).all())
        return lane_of_part[part], np.bincount(part)[part[sources]] > 1, can_go
