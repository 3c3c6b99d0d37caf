"""kfs's own values as .npz files: JSON for the structure, arrays beside it, and no pickle."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.model import Model, Network, Panel
from kfs._core.result import Outcome
from kfs._core.schema import Schema
from kfs._store.files import atomic_path

# A run's panels.npz holds these names and their fields, so renaming one needs a migration.
_TYPES = {kind.__name__: kind for kind in (Model, ModelCard, Network, Outcome, Panel, Schema)}


def save(path: Path, value: Any) -> None:
    arrays: dict[str, Any] = {}

    def pack(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[key := f"array{len(arrays)}"] = item
            return {"array": key}
        if is_dataclass(item):
            parts = {field.name: pack(getattr(item, field.name)) for field in fields(item)}
            return {type(item).__name__: parts}
        if isinstance(item, dict):
            return {"dict": {key: pack(part) for key, part in item.items()}}
        if isinstance(item, tuple | list):
            return {type(item).__name__: [pack(part) for part in item]}
        return item.item() if isinstance(item, np.generic) else item

    structure = np.frombuffer(json.dumps(pack(value)).encode(), np.uint8)
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, structure=structure, **arrays)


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
        return values if kind == "dict" else _TYPES[kind](**values)

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if arrays.zip.testzip() is not None:
                return None
            return unpack(json.loads(arrays["structure"].tobytes()))
    except Exception:  # damage can surface as almost any error of zipfile, NumPy or json
        return None
