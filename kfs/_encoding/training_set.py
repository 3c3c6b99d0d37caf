"""Hold the training rows of one fit, and encode them on demand."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kfs._core import recipe
from kfs._core.clusters import intraclass_correlation
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.matrix import sample_rows
from kfs._core.model import Model, Network
from kfs._core.schema import Schema
from kfs._core.settings import Settings
from kfs._core.targets.base import Encoded
from kfs._encoding.levels import RARE, crowded_inputs, is_worth_an_input
from kfs._encoding.relevance import explained_variance, orthonormal
from kfs._encoding.standardise import learn_schema
from kfs._guessing.family import in_family

# The most encoded values that a fit holds at once (64 MB).
HELD_CELLS = 16_000_000


@dataclass(frozen=True)
class EncodedRows:
    """These are all of a training set's rows, or a random sample where those don't fit."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    positions: np.ndarray  # among the training set's rows
    is_sample: bool

    def narrowed(self, positions: np.ndarray) -> "EncodedRows":
        return replace(self, x=self.x.take(positions, axis=1))

    def sample(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """Return up to `most` rows of `x`."""
        return self.x if len(self.x) <= most else self.x[sample_rows(len(self.x), most, rng)]


@dataclass(frozen=True)
class TrainingSet:
    """A method sees the data through this alone, so it can't learn from a test row."""

    data: Dataset
    rows: np.ndarray
    weights: np.ndarray  # one a row, with mean 1
    schema: Schema
    targets: Encoded

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray, settings: Settings) -> "TrainingSet":
        weights = row_weights(data, rows, settings)
        if not weights.any():
            raise InputError("All the training rows have a weight of zero. Give some a weight.")
        data = with_family(data, rows[weights > 0], settings.family)
        is_used = (weights > 0) & data.target.is_usable(rows)
        rows, weights = rows[is_used], weights[is_used]
        weights = (weights / weights.mean()).astype("f4")
        training = cls(data, rows, weights, learn_schema(data, rows), data.target.encode(rows))
        return training._with_rare_levels_pooled()

    def _with_rare_levels_pooled(self) -> "TrainingSet":
        crowded = crowded_inputs(self.schema)
        if not len(crowded) or not (rank := orthonormal(self.signal, self.weights).shape[1]):
            return self
        levels, explained = self.schema.take(crowded), self.relevance(crowded)[0]
        pooled = crowded[~is_worth_an_input(levels, explained, len(self.rows), rank)]
        staying = np.delete(np.arange(len(self.schema.column)), pooled)
        return replace(self, schema=self.schema.take(staying))

    def encode(
        self, inputs: np.ndarray, rng: np.random.Generator, cells: int | None = None
    ) -> EncodedRows:
        """Encode these inputs of the schema, for as many rows as fill `cells`."""
        most = max((cells or HELD_CELLS) // max(len(inputs), 1), 64)
        chosen = sample_rows(len(self.rows), most, rng)
        schema, x, start = self.schema.take(inputs), np.empty((len(chosen), len(inputs)), "f4"), 0
        for block in schema.encoded_blocks(self.data.X, self.rows[chosen]):
            x[start : start + len(block)] = block
            start += len(block)
        is_sample = len(chosen) < len(self.rows)
        return EncodedRows(x, self.targets.y[chosen], self.weights[chosen], chosen, is_sample)

    def relevance(self, inputs: np.ndarray, signal: np.ndarray | None = None) -> np.ndarray:
        """Return the `explained_variance` of these inputs, by the centred targets or another
        `signal`.
        """
        basis = orthonormal(self.signal if signal is None else signal, self.weights)
        return explained_variance(self.data.X, self.rows, self.schema.take(inputs), basis)

    def screen(self, inputs: np.ndarray, most: int) -> np.ndarray:
        """Return these inputs, or the `most` of them that explain most on their own. Ascending."""
        if len(inputs) <= most:
            return inputs
        order = np.argsort(-self.relevance(inputs).max(axis=0), kind="stable")
        return np.sort(inputs[order[:most]])

    def schema_of(self, columns: np.ndarray) -> Schema:
        """Of very many levels, the schema has only each column's first and the most relevant."""
        inputs = np.flatnonzero(np.isin(self.schema.column, columns))
        is_later = self.schema.level[inputs] > 0
        levels = self.screen(inputs[is_later], recipe.MOST_LEVELS)
        return self.schema.take(np.union1d(inputs[~is_later], levels))

    def model(self, schema: Schema, network: Network) -> Model:
        """Return the model, in the target's own units, of a network that was trained toward
        `targets`.
        """
        sample = self.take(sample_rows(len(self.rows), recipe.HELD_ROWS, np.random.default_rng(0)))
        blocks = schema.encoded_blocks(self.data.X, sample.rows)
        outputs = np.concatenate([network(block) for block in blocks])
        return self.joined(schema, network.rescaled(*sample.to_link(outputs)))

    def to_link(
        self, outputs: np.ndarray, shrinkage: float = 1.0
    ) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return the target's `to_link`, for a network's outputs in these rows."""
        return self.data.target.to_link(self.targets, self.rows, outputs, self.weights, shrinkage)

    def joined(self, schema: Schema, network: Network) -> Model:
        """Return the model of a network whose outputs are what the target's head takes."""
        target, ceiling = self.data.target, self.targets.ceiling
        return Model(target.task, schema, network, target.link, target.grades, ceiling=ceiling)

    def take(self, positions: np.ndarray) -> "TrainingSet":
        """Return some of the rows, encoded as before."""
        weights, targets = (
            self.weights[positions],
            self.targets._replace(y=self.targets.y[positions]),
        )
        return replace(
            self, rows=self.rows[positions], weights=weights / weights.mean(), targets=targets
        )

    def deal(
        self, count: int, rng: np.random.Generator, units: np.ndarray | None = None
    ) -> np.ndarray:
        """Give each row a fold, from 0. Each fold spans the target.

        The `units` stay whole, which by default are the groups. Times are ignored, since a fold
        of one period would set the model's level by that period alone.
        """
        units = self.groups if units is None else units
        sizes = np.bincount(units)
        signal = np.column_stack([np.bincount(units, y) / sizes for y in self.signal.T])
        key = signal[:, 0] if signal.shape[1] == 1 else signal.argmax(axis=1)
        return (np.argsort(np.lexsort((rng.random(len(key)), key))) % count)[units]

    @cached_property
    def groups(self) -> np.ndarray:
        """Return each row's group, from 0.

        A row is its own, unless there are enough to hold some out.
        """
        if self.data.groups is not None:
            groups = np.unique(self.data.groups[self.rows], return_inverse=True)[1]
            if groups.max() + 1 >= recipe.FEWEST_GROUPS or self._are_answers(groups):
                return groups
        return self._own_rows

    @cached_property
    def subjects(self) -> np.ndarray:
        """Return what a test of the columns counts as one observation: a group, or else a row.

        A few large groups within which the target varies, such as sites, are many observations.
        """
        is_many = self.n_groups >= recipe.MANY_SUBJECTS
        return self.groups if is_many or self._are_answers(self.groups) else self._own_rows

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def _own_rows(self) -> np.ndarray:
        return np.unique(self.rows, return_inverse=True)[1]

    def _are_answers(self, groups: np.ndarray) -> bool:
        return intraclass_correlation(self.signal, groups) > recipe.ONE_TARGET

    @cached_property
    def n_independent(self) -> float:
        """Return how many independent rows these are worth, by the design effect of Kish."""
        shared = max(intraclass_correlation(self.signal, self.subjects), 0)
        return len(self.rows) / (1 + (len(self.rows) / (self.subjects.max() + 1) - 1) * shared)

    @cached_property
    def signal(self) -> np.ndarray:
        """Return the targets as centred numbers."""
        y = self.data.target.as_numbers(self.targets.y)
        return y - np.average(y, axis=0, weights=self.weights.astype(float))

    @cached_property
    def most_relevant(self) -> np.ndarray:
        """Return every row of all the inputs, or of as many of the most relevant as can be held."""
        inputs = self.screen(np.flatnonzero(self.schema.gain), HELD_CELLS // len(self.rows))
        return self.encode(inputs, np.random.default_rng(0)).x


def with_family(data: Dataset, rows: np.ndarray, family: str = "auto") -> Dataset:
    """Return `data` with its target in the family named, or in the one that these rows suggest."""

    def inputs(some: np.ndarray) -> np.ndarray:
        """Encode these rows. Of a very wide table, take the inputs that vary the most."""
        schema = replace(learn_schema(data, some), clip=np.inf)
        varying = np.flatnonzero(schema.gain * ((schema.level < 0) | (schema.mean >= RARE)))
        widest = np.argsort(schema.gain[varying], kind="stable")[: HELD_CELLS // 2 // len(some)]
        if not len(widest):
            return np.zeros((len(some), 0), "f4")
        blocks = schema.take(np.sort(varying[widest])).encoded_blocks(data.X, some)
        return np.concatenate([block.astype("f4") for block in blocks])

    return replace(data, target=in_family(data.target, np.sort(rows), family, inputs))


def row_weights(data: Dataset, rows: np.ndarray, settings: Settings) -> np.ndarray:
    """Return what each of these rows counts for in training."""
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(float)
    if settings.class_weight is not None:
        codes = data.target.values[rows]
        weights *= _class_weights(data, settings, np.bincount(codes, weights))[codes]
    return weights


def _class_weights(data: Dataset, settings: Settings, totals: np.ndarray) -> np.ndarray:
    if isinstance(settings.class_weight, str):
        return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    given, classes = settings.class_weight or {}, data.target.classes
    if unknown := [label for label in given if label not in classes]:
        # By `repr`, which tells the text '1' from the number 1.
        raise InputError(f"The class weights name {unknown}, but the classes are {list(classes)}.")
    return np.array([given.get(label, 1.0) for label in classes])
