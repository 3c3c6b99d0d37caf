"""What an exported model says about itself: the `kfs.*` metadata of its ONNX file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field, fields, replace
from typing import Any

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.targets import Label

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
)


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

    def narrowed(self, staying: Iterable[int]) -> "ModelCard":
        """The card of a model that keeps only these of the features."""
        pairs = [(self.features[place], self.positions[place]) for place in staying]
        features = [name for name, _ in pairs]
        return replace(
            self,
            features=features,
            positions=[position for _, position in pairs],
            categories={n: levels for n, levels in self.categories.items() if n in features},
        )

    def to_record(self) -> dict[str, Any]:
        return dict(zip(CARD_KEYS, astuple(self), strict=True))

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
        """The card of a model that reads these columns of `data`."""
        positions = [int(column) for column in columns]
        features = [data.names[position] for position in positions]
        return cls(
            features=features,
            positions=positions,
            n_columns=len(data.names),
            task=data.target.task,
            targets=list(data.target.names),
            classes=list(data.target.classes),
            categories={n: list(data.categories[n]) for n in features if n in data.categories},
            reader=reader,
        )
