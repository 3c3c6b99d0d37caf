"""What lets a run resume: its identity, a lock on its folder, and each finished fit."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.matrix import blocks
from kfs._core.result import FitResult
from kfs._store import packing
from kfs._store.files import atomic_path
from kfs._store.run_folder import OUTPUTS, RESULT

Identity = dict[str, Any]  # everything that the result depends on, under the names users know
_FOLDER, _IDENTITY, _LOCK = "checkpoints", "run.json", ".lock"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    run: str  # the digest of the run's identity

    def load(self, name: str) -> FitResult | None:
        match packing.load(self.folder / f"{name}.npz"):
            case (self.run, saved_as, FitResult() as result) if saved_as == name:
                return result
        return None

    def save(self, name: str, result: FitResult) -> None:
        packing.save(self.folder / f"{name}.npz", (self.run, name, result))


def digest(identity: Identity) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def fingerprint(data: Dataset) -> str:
    """A digest of the values themselves, so a renamed or resaved file is the same data."""
    target = data.target
    total = hashlib.sha256(
        repr((data.names, data.categories, target.task, target.classes)).encode()
    )
    for block in blocks(data.X, np.arange(data.n_rows), np.arange(len(data.names))):
        parts = (
            [block] if isinstance(block, np.ndarray) else [block.data, block.indices, block.indptr]
        )
        for array in parts:
            total.update(np.ascontiguousarray(array).data)
    for facts in (target.values, data.groups, data.time, data.weights):
        total.update(b"-" if facts is None else np.asarray(facts, float).tobytes())
    return total.hexdigest()[:32]


@contextmanager
def claim(folder: Path, identity: Identity, overwrite: bool) -> Iterator[Checkpoints]:
    """Lock the folder for this run, unless it holds something else."""
    identity = json.loads(json.dumps(identity))
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} can't be a folder: a file is in the way. Choose another -o.")
    if folder.is_dir() and not overwrite and not (folder / _FOLDER).is_dir():
        is_used = any(not path.name.startswith(".") for path in folder.iterdir())
        if is_used and _recorded_identity(folder) is None:
            raise InputError(f"{folder} isn't empty. Choose another -o, or add --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)  # the system releases it, even after kill -9
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another kfs-train is running in {folder}, and holds its lock. "
            "Wait for it, or choose another -o."
        ) from None
    try:
        if overwrite:
            _clear(folder)
        _refuse_another_run(folder, identity)
        for leftover in (*folder.glob(".partial-*"), *folder.glob(f"{_FOLDER}/.partial-*")):
            leftover.unlink()
        (folder / _FOLDER).mkdir(exist_ok=True)
        with atomic_path(folder / _IDENTITY) as scratch:
            scratch.write_text(json.dumps(identity, indent=2))
        yield Checkpoints(folder / _FOLDER, digest(identity))
    finally:
        lock.release()


def _refuse_another_run(folder: Path, identity: Identity) -> None:
    is_finished = (folder / RESULT).exists()
    if not is_finished and not any(folder.glob(f"{_FOLDER}/*.npz")):
        return  # there is no work to lose
    recorded = _recorded_identity(folder)
    if recorded == identity or (recorded is None and not is_finished):
        return  # each checkpoint names its own run, so a damaged record does no harm
    changes = [
        f"the {key} changed" if key.endswith(("data", "table")) else f"{key} was {was}, now {now}"
        for key in ({**recorded, **identity} if recorded else {})
        if (was := _shown((recorded or {}).get(key))) != (now := _shown(identity.get(key)))
    ]
    raise InputError(
        f"{folder} holds a different run: {'; '.join(changes) or 'its run.json is damaged'}. "
        "Choose another -o, or add --overwrite."
    )


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "not set" if value is None else str(value)


def _recorded_identity(folder: Path) -> Identity | None:
    try:
        recorded = json.loads((folder / _IDENTITY).read_text())
    except (OSError, ValueError):
        return None
    return recorded if isinstance(recorded, dict) and "data" in recorded else None


def _clear(folder: Path) -> None:
    """Remove what kfs wrote there, and nothing else."""
    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    if _recorded_identity(folder) is not None:
        shutil.rmtree(folder / _FOLDER, ignore_errors=True)
