"""Telling the files that kfs wrote from a user's own, which it never changes or deletes."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from kfs._core.errors import InputError, listing

RESULT, FEATURES, MODEL = "result.json", "features.csv", "model.keras"
PANELS, REPORT, IDENTITY = "panels.npz", "report.html", "run.json"
PREDICTIONS, CHECKPOINTS = "predictions.csv", "checkpoints"

_PACKED = b"structure.npy"
# A pattern that stands near the start of each file, in every format version.
_SIGNS = {
    RESULT: rb'"selected": \[',
    FEATURES: b"feature,rank,importance",
    PREDICTIONS: rb"\A[^\n]*,fold,(truth,prediction|truth_|squared_error,)",
    MODEL: b'"class_name": "(Encode|LogPerMillion)"',
    PANELS: _PACKED,
    REPORT: b"<title>kfs: ",
    IDENTITY: b'"kfs\'s version"',
}


def is_run(folder: Path) -> bool:
    records = (_has(folder / name, _SIGNS[name]) for name in (IDENTITY, RESULT))
    return any(records) or bool(checkpoint_files(folder))


def checkpoint_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"{CHECKPOINTS}/*.npz") if _has(path, _PACKED)]


def run_files(folder: Path) -> list[Path]:
    """Where a run writes, outside its checkpoints."""
    return [folder / name for name in _SIGNS]


def refuse_foreign_files(folder: Path) -> None:
    """Stop if a run would write where something of the user's stands."""
    taken = [path for path in (*run_files(folder), folder / CHECKPOINTS) if path.exists()]
    if is_run(folder):
        taken = [path for path in taken if path.name in _SIGNS and not _is_replaceable(path)]
    elif (folder / CHECKPOINTS).is_dir() and not any((folder / CHECKPOINTS).iterdir()):
        taken.remove(folder / CHECKPOINTS)
    if taken:
        raise InputError(
            f"{folder} holds {listing(path.name for path in taken)}, which kfs didn't write and "
            "never replaces, even with --overwrite. Choose another -o, or move that away."
        )


def refuse_writing_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    present = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.exists() and any(map(output.samefile, present)):
            raise InputError(f"{output} is an input, and would be overwritten. Choose another -o.")


def is_exported(path: Path) -> bool:
    """Whether kfs wrote this ONNX file."""
    return path.is_file() and b"kfs.format" in path.read_bytes()


def _is_replaceable(path: Path) -> bool:
    """In a run's folder: the file is kfs's own, or what is left of it."""
    if _has(path, _SIGNS[path.name]) or (path.is_file() and not path.stat().st_size):
        return True
    try:
        return path.suffix == ".json" and json.loads(path.read_bytes()) is None
    except ValueError:
        return True


def _has(path: Path, sign: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(sign, file.read(4096)))
