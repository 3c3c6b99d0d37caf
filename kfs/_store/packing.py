"""Store kfs's own values as .npz files: JSON for the structure, arrays beside it, and no pickle."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from kfs._core.card import CARD_KEYS, ModelCard
from kfs._core.model import Model, Network, Panel
from kfs._core.result import Final, Fold, Hazard, SizeScore
from kfs._core.schema import Schema
from kfs._store.files import atomic_path

# Each type's stored name, and the stored keys of its fields, in order. Released files hold these,
# so they stay when a class or a field is renamed. A new field goes last, with a default.
_STORED: dict[type, tuple[str, tuple[str, ...]]] = {
    Final: ("Final", ("panel", "other_panels", "sparse_rate", "above_noise")),
    Fold: (
        "Fold",
        (
            "size",
            "columns",
            "rows",
            "outputs",
            "sparse_rate",
            "curve",
            "hazard",
            "by_column",
            "guess",
            "baseline_sizes",
        ),
    ),
    Hazard: ("Hazard", ("times", "cumulative", "median_risk")),
    Model: (
        "Model",
        ("task", "schema", "network", "link", "grades", "fallback", "needs_one_of", "ceiling"),
    ),
    ModelCard: ("ModelCard", CARD_KEYS),
    Network: ("Network", ("kernels", "biases", "skip")),
    Panel: ("Panel", ("size", "cost", "model", "importance")),
    Schema: ("Schema", ("column", "level", "mean", "gain", "clip")),
    SizeScore: ("SizeScore", ("size", "cost", "score", "deciding", "baselines", "weights")),
}
_TYPES = {name: (kind, keys) for kind, (name, keys) in _STORED.items()}


def save(path: Path, value: Any) -> None:
    with atomic_path(path) as scratch:
        write(scratch, value)


def write(path: Path, value: Any) -> None:
    arrays: dict[str, Any] = {}

    def pack(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[key := f"array{len(arrays)}"] = item
            return {"array": key}
        if type(item) in _STORED:
            name, keys = _STORED[type(item)]
            parts = (pack(getattr(item, field.name)) for field in fields(item))
            return {name: dict(zip(keys, parts, strict=True))}
        if isinstance(item, dict):
            return {"dict": {key: pack(part) for key, part in item.items()}}
        if isinstance(item, tuple | list):
            return {type(item).__name__: [pack(part) for part in item]}
        return item.item() if isinstance(item, np.generic) else item

    structure = np.frombuffer(json.dumps(pack(value)).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez(file, structure=structure, **arrays)


def is_packed(path: Path) -> bool:
    """Tell whether `save` wrote this file, though it may have been cut off since."""
    with path.open("rb") as file:
        return b"structure.npy" in file.read(100)


def load(path: Path) -> Any | None:
    """Return None if the file is missing or damaged. The zip's checksums cover every value."""

    def unpack(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        ((kind, parts),) = item.items()
        if kind == "array":
            return arrays[parts]
        if kind in ("tuple", "list"):
            return (tuple if kind == "tuple" else list)(unpack(part) for part in parts)
        values = {key: unpack(part) for key, part in parts.items()}
        if kind == "dict":
            return values
        make, keys = _TYPES[kind]
        return make(*(values[key] for key in keys if key in values))

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if arrays.zip.testzip() is not None:
                return None
            return unpack(json.loads(arrays["structure"].tobytes()))
    except Exception:  # damage can surface as almost any error of zipfile, NumPy or json
        return None
