"""A run resumes from its identity, a lock on its folder, and each finished fit."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from scipy.sparse import csr_array

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.matrix import blocks
from kfs._store import ownership, packing
from kfs._store.files import atomic_path
from kfs._store.ownership import CHECKPOINTS, IDENTITY, RESULT, VERSION, recorded_identity

Identity = dict[str, Any]  # everything that the result depends on, under the names users know
DERIVED = "digests"  # its key for what kfs made of those choices, which another version may not


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    run: str  # the digest of the run's identity

    def load(self, name: str) -> Any | None:
        match packing.load(self.folder / f"{name}.npz"):
            case (self.run, saved_as, outcome) if saved_as == name:
                return outcome
        return None

    def save(self, name: str, outcome: Any) -> None:
        packing.save(self.folder / f"{name}.npz", (self.run, name, outcome))


def digest(identity: Identity) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def fingerprint(data: Dataset) -> str:
    """Return a digest of the values themselves, so a renamed or resaved file is the same data."""
    target = data.target
    total = hashlib.sha256(
        repr((data.names, data.categories, target.task, target.classes)).encode()
    )
    X, rows, columns = data.X, np.arange(data.n_rows), np.arange(len(data.names))
    # Stored runs hold the digest of a sparse table in one piece.
    for block in [X[rows][:, columns]] if isinstance(X, csr_array) else blocks(X, rows, columns):
        parts = (
            [block] if isinstance(block, np.ndarray) else [block.data, block.indices, block.indptr]
        )
        for array in parts:
            total.update(np.ascontiguousarray(array).data)
    for facts in (target.values, data.groups, data.time, data.weights):
        total.update(b"-" if facts is None else np.asarray(facts, float).tobytes())
    return total.hexdigest()[:32]


@contextmanager
def claim(
    folder: Path, identity: Identity, overwrite: bool, warn: Callable[[str], None]
) -> Iterator[Checkpoints]:
    """Lock the folder for this run, unless it holds something else."""
    identity = json.loads(json.dumps(identity))
    ownership.refuse_foreign_files(folder, overwrite)
    is_used = any(not path.name.startswith(".") for path in folder.glob("*"))
    if is_used and not overwrite and not ownership.is_run(folder):
        raise InputError(
            f"{folder} isn't empty. Choose another folder, or overwrite (--overwrite)."
        )
    with ownership.made_folder(folder), _locked(folder, warn):
        if not overwrite and (version := other_version(folder, identity)):
            warn(f"kfs {version} began this run, and its method has changed, so it starts again.")
            overwrite = True
        if overwrite:
            _clear(folder, warn)
        _refuse_another_run(folder, identity)
        for leftover in ownership.leftovers(folder):
            leftover.unlink()
        with atomic_path(folder / IDENTITY) as scratch:
            scratch.write_text(json.dumps(identity, indent=2))
        (folder / CHECKPOINTS).mkdir(exist_ok=True)
        yield Checkpoints(folder / CHECKPOINTS, digest(identity))


def other_version(folder: Path, identity: Identity) -> str | None:
    """Return the version of kfs that began this same run in the folder, if it isn't this one."""
    recorded = recorded_identity(folder) or {}
    own = dict.fromkeys([VERSION, DERIVED, "split of the data"])  # the last is of format 3
    is_same_run = digest(recorded | own) == digest(identity | own)
    version = recorded.get(VERSION)
    return version if is_same_run and version != identity.get(VERSION) else None


@contextmanager
def _locked(folder: Path, warn: Callable[[str], None]) -> Iterator[None]:
    lock = FileLock(folder / ".lock")  # the system releases it, even after kill -9
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another kfs-train or study is running in {folder}, and holds its lock. "
            "Wait for it, or choose another -o."
        ) from None
    except (OSError, NotImplementedError):  # some cluster file systems have no locks
        warn(f"{folder} can't be locked on this file system. Start no second run in it.")
    try:
        yield
    finally:
        lock.release()


def _refuse_another_run(folder: Path, identity: Identity) -> None:
    is_finished = (folder / RESULT).exists()
    if not is_finished and not ownership.checkpoint_files(folder):
        return  # there is no work to lose
    recorded = recorded_identity(folder)
    if recorded == identity or (recorded is None and not is_finished):
        return  # each checkpoint names its own run, so a damaged record does no harm
    changes = _changes(recorded, identity) if recorded else []
    raise InputError(
        f"{folder} holds a different run: {'; '.join(changes) or 'its run.json is damaged'}. "
        "Choose another folder, or overwrite (--overwrite)."
    )


def _changes(recorded: Identity, identity: Identity) -> list[str]:
    """Name what the user changed. If that shows nothing, name what it led to."""
    changes = [
        f"the {key} changed" if key.endswith(("data", "table")) else f"{key} was {was}, now {now}"
        for key in {**recorded, **identity}
        if key != DERIVED
        and (was := _shown(recorded.get(key))) != (now := _shown(identity.get(key)))
    ]
    before, derived = recorded.get(DERIVED, {}), identity.get(DERIVED, {})
    return changes or [f"the {key} changed" for key in derived if derived[key] != before.get(key)]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "not set" if value is None else str(value)


def _clear(folder: Path, warn: Callable[[str], None]) -> None:
    """Remove the run that is there. What was exported from it may be in use, so it stays."""
    is_exported = ownership.ONNX_MODEL.is_intact
    if exported := [path.name for path in folder.glob("*.onnx") if is_exported(path)]:
        warn(f"{listing(exported)} in {folder} came from the run that is replaced. Export again.")
    finders = ownership.checkpoint_files, ownership.figure_files, ownership.run_files
    for path in [path for find in finders for path in find(folder)]:
        path.unlink(missing_ok=True)
