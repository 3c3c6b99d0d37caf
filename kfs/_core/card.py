"""A card is what an exported model says about itself: the `kfs.*` metadata of its ONNX file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kfs._core.counts import TOTAL, log_per_million
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.targets import Label, Reconstruction

ONNX_FORMAT = 1
# The stored keys, in the order of `ModelCard`'s fields.
CARD_KEYS = (
    "features",
    "positions",
    "n_columns",
    "task",
    "targets",
    "classes",
    "categories",
    "reader",
    "positive",
    "cutoff",
    "counts",
    "ranges",
    "times",
    "baseline_hazard",
    "label_index",
    "score",
    "n_subjects",
    "class_shares",
    "distributions",
    "covariates",
    "needs_one_of",
    "family",
    "residuals",
)
_ALWAYS_STORED = CARD_KEYS[: CARD_KEYS.index("reader") + 1]
_MOST_HORIZONS = 5
_OUTPUT_NAMES = ("label", "probabilities", "classes", "prediction", "survival", "lower", "upper")


@dataclass(frozen=True)
class ModelCard:
    features: list[str]  # the model's inputs, in order
    positions: list[int]  # where they stood among the `n_columns` columns it was trained on
    n_columns: int
    task: str | None = None  # None for a user's own model
    targets: list[str] = field(default_factory=list)
    classes: list[Label] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)  # a level's position is its code
    reader: dict[str, Any] = field(default_factory=dict)  # how to read files like the training one
    positive: int | None = None  # of two classes, the position of the one of interest
    cutoff: float | None = None  # that class is the label from this probability up
    # Every column that a row's total sums, with its position. The last feature is then the total.
    counts: dict[str, int] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)  # of training, once normalised
    times: list[float] = field(default_factory=list)  # where the survival curve steps
    baseline_hazard: list[float] = field(default_factory=list)  # cumulative, at a risk of 0
    label_index: bool = False  # the file's label is a position in `classes`
    # What cross-validation claimed: `metric`, `value` and `interval`.
    score: dict[str, Any] = field(default_factory=dict)
    n_subjects: int | None = None  # of training: its rows, unless subjects repeat
    class_shares: list[float] = field(default_factory=list)  # of training, for each of `classes`
    # Of training: the share of `gaps`, and the `mean` and `sd`, or the `shares` of the levels.
    # Numbers also have some `cuts`, and the share of the values `below` each.
    distributions: dict[str, dict[str, Any]] = field(default_factory=dict)
    covariates: list[str] = field(default_factory=list)  # the features that aren't of the panel
    # A row with a gap in all of these says nothing. Empty if training had such rows.
    needs_one_of: list[str] = field(default_factory=list)
    family: str | None = None  # of the target, which decides the metric of `score`
    # For each target of numbers, quantiles of its held-out residuals. See `prediction_intervals`.
    residuals: dict[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the later fields."""
        vars(self).update(vars(ModelCard(**state)))

    @property
    def is_count(self) -> list[bool]:
        """Mask the counts among the features before the total. It is empty unless the model
        reads counts.
        """
        return [name in self.counts for name in self.features[:-1]] if self.counts else []

    @property
    def columns(self) -> list[str]:
        """Return the features before any total."""
        return self.features[:-1] if self.counts else self.features

    @cached_property
    def input_names(self) -> list[str]:
        """Return those of a file with an input for each feature.

        An output's name gets an underscore.
        """
        names = []
        for feature in self.features:
            name = feature
            while name in _OUTPUT_NAMES or (name != feature and name in self.features):
                name += "_"
            names.append(name)
        return names

    @property
    def claim(self) -> str:
        """Return `score` in words."""
        metric, value, interval = (self.score[key] for key in ("metric", "value", "interval"))
        ends = " (95% interval {:.3f} to {:.3f})".format(*interval) if interval else ""
        return f"{metric} {value:.3f}{ends}"

    def normalised(self, inputs: np.ndarray) -> np.ndarray:
        """Go from rows of `features` to what `Model.predict` takes."""
        if not self.counts:
            return inputs
        columns, totals = inputs[:, :-1], inputs[:, -1:]
        return np.where(self.is_count, log_per_million(columns, totals), columns)

    def is_unmeasured(self, columns: np.ndarray) -> np.ndarray:
        """Return which rows of `normalised` inputs have none of the panel's columns."""
        if not self.needs_one_of:
            return np.zeros(len(columns), bool)
        return np.isnan(columns[:, np.isin(self.columns, self.needs_one_of)]).all(axis=1)

    def with_hazard(self, times: np.ndarray, cumulative: np.ndarray) -> "ModelCard":
        return replace(self, times=times.tolist(), baseline_hazard=cumulative.tolist())

    def survival(self, risks: np.ndarray, times: ArrayLike) -> np.ndarray:
        """Return the probability of no event up to each time, as rows × times."""
        if not self.times:
            raise InputError("This model has no survival curve. Train a survival model again.")
        try:
            asked = np.atleast_1d(np.asarray(times, float))
        except (TypeError, ValueError):
            asked = np.array([np.nan])
        if asked.ndim > 1 or not (asked >= 0).all():
            raise InputError(f"times must be a list of numbers, 0 or more. Got {times!r}.")
        hazard = np.r_[0, self.baseline_hazard][np.searchsorted(self.times, asked, side="right")]
        return np.exp(-np.outer(np.exp(np.asarray(risks, float)), hazard))

    @property
    def horizons(self) -> list[float]:
        """Return a few round times within the follow-up, for tables of predictions."""
        if not self.times or self.times[-1] <= 0:
            return []
        last = self.times[-1]
        steps = 10 ** np.floor(np.log10(last)) * np.array([0.2, 0.5, 1, 2])
        step = steps[last // steps <= _MOST_HORIZONS][0]
        return [float(f"{step * n:.3g}") for n in range(1, int(last // step) + 1)]

    def prediction_header(self, n_predicted: int, has_probabilities: bool) -> list[str]:
        """Return the columns of a table of predictions."""
        if self.task == Reconstruction.task:
            return list(self.targets)
        targets = self.targets if len(self.targets) == n_predicted else range(n_predicted)
        header = ["prediction"] if n_predicted == 1 else [f"prediction_{name}" for name in targets]
        header += [f"probability_{name}" for name in self.classes or targets if has_probabilities]
        return header + [f"survival_{time:g}" for time in self.horizons]

    def narrowed(self, staying: Iterable[int]) -> "ModelCard":
        """Return the card of a model that keeps only these of the features."""
        places = [*staying, -1] if self.counts else staying
        pairs = [(self.features[place], self.positions[place]) for place in places]
        features = [name for name, _ in pairs]
        return replace(
            self,
            features=features,
            positions=[position for _, position in pairs],
            categories={n: levels for n, levels in self.categories.items() if n in features},
            ranges={name: ends for name, ends in self.ranges.items() if name in features},
            distributions={n: each for n, each in self.distributions.items() if n in features},
            covariates=[name for name in self.covariates if name in features],
            needs_one_of=[name for name in self.needs_one_of if name in features],
            score={},  # it was that of the whole model
            residuals={},
        )

    def to_record(self) -> dict[str, Any]:
        """The later keys are stored only where they say something."""
        plain = ModelCard([], [], 0)
        return {
            key: getattr(self, item.name)
            for key, item in zip(CARD_KEYS, fields(self), strict=True)
            if key in _ALWAYS_STORED or getattr(self, item.name) != getattr(plain, item.name)
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "ModelCard":
        """Keys from a later release are ignored."""
        pairs = zip(CARD_KEYS, fields(cls), strict=True)
        return cls(**{item.name: record[key] for key, item in pairs if key in record})

    def to_metadata(self) -> dict[str, str]:
        values = {"format": ONNX_FORMAT, **self.to_record()}
        return {f"kfs.{key}": json.dumps(item, ensure_ascii=False) for key, item in values.items()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "ModelCard":
        if "kfs.format" not in metadata:
            raise InputError("it has no kfs metadata. Write the model with kfs-export.")
        if int(metadata["kfs.format"]) > ONNX_FORMAT:
            raise InputError(
                f"it has format {metadata['kfs.format']}, and this kfs reads formats up to "
                f"{ONNX_FORMAT}. Upgrade kfs."
            )
        found = (key for key in CARD_KEYS if f"kfs.{key}" in metadata)
        return cls.from_record({key: json.loads(metadata[f"kfs.{key}"]) for key in found})

    @classmethod
    def of(cls, data: Dataset, columns: Iterable[int], reader: dict[str, Any]) -> "ModelCard":
        """Return the card of a model that reads these columns of `data`."""
        positions = [int(column) for column in columns]
        features = [data.names[position] for position in positions]
        counts = {data.names[column]: column for column in data.counted}
        if "spellings" in reader:
            own = {name: each for name, each in reader["spellings"].items() if name in features}
            reader = reader | {"spellings": own}
        if "blocks" in reader:
            pairs = ((name, each, {*each["plain"]}) for name, each in reader["blocks"].items())
            own = {
                name: each | {"plain": [n for n in features if n in plain]}
                for name, each, plain in pairs
            }
            reader = reader | {"blocks": own}
        return cls(
            features=[*features, TOTAL] if counts else features,
            positions=[*positions, len(data.names)] if counts else positions,
            n_columns=len(data.names),
            task=data.target.task,
            targets=list(data.target.names),
            classes=list(data.target.classes),
            categories={n: list(data.categories[n]) for n in features if n in data.categories},
            reader=reader,
            positive=getattr(data.target, "positive", None),
            counts=counts,
            family=data.target.family,
        )
