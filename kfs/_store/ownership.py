"""Telling the files that kfs wrote from a user's own, which it never changes or deletes.

A file may be replaced only by one of its own kind, and only if it is as kfs left it. The kind shows
in its first bytes. What kfs left is known by a digest: in a list within a folder of results, and in
an extended attribute of a single file, so that nothing else appears beside it.
"""

import csv
import hashlib
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kfs._core.errors import InputError, listing
from kfs._store.files import atomic_path

RESULT, FEATURES, MODEL = "result.json", "features.csv", "model.keras"
PANELS, REPORT, IDENTITY = "panels.npz", "report.html", "run.json"
PREDICTIONS, COEFFICIENTS, CHECKPOINTS = "predictions.csv", "coefficients.csv", "checkpoints"
DIGESTS = ".digests"

_ATTRIBUTE = "user.kfs.sha256"
_PACKED = b"structure.npy"
# A pattern that stands near the start of each file, in every format version.
_RUN = {
    RESULT: rb'"selected": \[',
    FEATURES: b"feature,rank,importance",
    PREDICTIONS: rb"\A[^\n]*,fold,(truth,prediction|truth_|squared_error,)",
    COEFFICIENTS: rb"\Aterm,",
    MODEL: b'"class_name": "(Encode|LogPerMillion)"',
    PANELS: _PACKED,
    REPORT: b"<title>kfs: ",
    IDENTITY: b'"kfs\'s version"',
}
_VALIDATION = {
    RESULT: b'"validation_format": ',
    PREDICTIONS: rb"\A[^\n]*,truth",
    REPORT: b"<title>kfs: ",
}
# The columns, after the first, of the tables that were written before there were digests.
_PREDICTED = r"prediction(_.*)?|probability_.*|survival_[\d.e+-]+"
_COLUMNS = {
    FEATURES: "rank|importance|folds|direction|q_value|group|cost|frequency|stand_ins|above_noise",
    PREDICTIONS: f"fold|truth(_.*)?|squared_(error|deviation)|{_PREDICTED}",
}


# Folders of results


def is_run(folder: Path) -> bool:
    records = (_has(folder / name, _RUN[name]) for name in (IDENTITY, RESULT))
    return any(records) or bool(checkpoint_files(folder))


def checkpoint_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"{CHECKPOINTS}/*.npz") if _has(path, _PACKED)]


def run_files(folder: Path) -> list[Path]:
    """Where a run writes, outside its checkpoints."""
    return [folder / name for name in _RUN]


def refuse_foreign_files(folder: Path) -> None:
    """Stop if a run can't write in this folder, or would write over something of the user's."""
    refuse_unwritable_folder(folder)
    checkpoints = folder / CHECKPOINTS
    is_taken = checkpoints.is_file() or any(checkpoints.glob("*"))
    if is_taken and not is_run(folder):
        raise _foreign(folder, [CHECKPOINTS])
    _refuse_replacing(folder, _RUN, is_ours=is_run(folder))


def refuse_foreign_files_of_validation(folder: Path) -> None:
    """Likewise for a validation, which never writes into a run."""
    refuse_unwritable_folder(folder)
    if is_run(folder):
        raise InputError(
            f"{folder} holds a training run, whose results would be lost. "
            f"Choose another -o, such as {folder / 'validation'}."
        )
    _refuse_replacing(folder, _VALIDATION, is_ours=(folder / DIGESTS).is_file())


def refuse_unwritable_folder(folder: Path) -> None:
    """The folder and its parents needn't exist yet. Nothing is created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{folder} can't be a folder: a file is in the way. Choose another -o.")
    _refuse_unwritable(nearest, folder)


@contextmanager
def recorded_path(path: Path) -> Iterator[Path]:
    """Like `atomic_path`, for a file in a folder of results, where its digest is listed.

    The list only grows, and before the file is replaced, so it holds after a crash too.
    """
    with atomic_path(path) as scratch:
        yield scratch
        digest = _digest(scratch)
        if digest not in _listed_digests(path):
            with (path.parent / DIGESTS).open("a", encoding="utf-8") as file:
                file.write(f"{digest}  {path.name}\n")


@contextmanager
def made_folder(folder: Path) -> Iterator[None]:
    """Create the folder. If the input is refused before any work is stored, it goes again."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except InputError:
        if created and not checkpoint_files(folder):
            for name in (IDENTITY, DIGESTS, ".lock"):
                (folder / name).unlink(missing_ok=True)
            for path in (folder / CHECKPOINTS, *created):
                with suppress(OSError):  # it has come to hold something else
                    path.rmdir()
        raise


def _refuse_replacing(folder: Path, signs: Mapping[str, bytes], is_ours: bool) -> None:
    present = [folder / name for name in signs if os.path.lexists(folder / name)]
    whole = [path for path in present if not (is_ours and _is_remnant(path))]
    if foreign := [path.name for path in whole if not (is_ours and _has(path, signs[path.name]))]:
        raise _foreign(folder, foreign)
    if changed := [path.name for path in whole if _was_changed(path)]:
        raise InputError(
            f"{listing(changed)} in {folder} changed after kfs wrote it, so it is yours, and is "
            "never replaced. Choose another -o, or move that away."
        )


def _foreign(folder: Path, names: list[str]) -> InputError:
    return InputError(
        f"{folder} holds {listing(names)}, which kfs didn't write and "
        "never replaces, even with --overwrite. Choose another -o, or move that away."
    )


def _was_changed(path: Path) -> bool:
    if path.name in (IDENTITY, PANELS):  # nobody edits these, and a run can mend them
        return False
    if digests := _listed_digests(path):
        return _digest(path) not in digests
    if path.name == COEFFICIENTS:  # kfs never wrote one without its digest
        return True
    return path.name in _COLUMNS and not _has_only_columns(path, _COLUMNS[path.name])


def _listed_digests(path: Path) -> set[str]:
    try:
        lines = (path.parent / DIGESTS).read_text(encoding="utf-8", errors="replace").splitlines()
    except FileNotFoundError:
        return set()
    return {line.split()[0] for line in lines if line.endswith(f"  {path.name}")}


def _is_remnant(path: Path) -> bool:
    """What a full disk or a broken copy leaves of a file. There is nothing in it to lose."""
    if not path.is_file():
        return False
    if not path.stat().st_size:
        return True
    if path.name == MODEL:
        return _has(path, _RUN[MODEL]) and not zipfile.is_zipfile(path)
    if path.suffix != ".json":
        return False
    content = path.read_bytes()
    try:
        return json.loads(content) is None
    except ValueError:  # one that still has its end was edited
        return path.name == IDENTITY or b"\n}" not in content


# Single files


def refuse_replacing(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Stop unless `path` can be written, and is new or an unchanged output of this kind."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if path.exists() and not path.is_file():  # a pipe or a device, which is written through
        return
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}. Create it first.")
    _refuse_unwritable(path.resolve().parent, path)
    if not path.exists() or not path.stat().st_size:  # such as mktemp makes
        return
    advice = "Choose another name, or move that file away."
    marked_kind, _, digest = _mark(path).rpartition(" ")
    if not (marked_kind == kind if digest else is_of_kind(path)):
        raise InputError(f"{path} exists, and kfs didn't write it as {kind}. {advice}")
    if digest and digest != _digest(path):
        raise InputError(f"{path} changed after kfs wrote it, so it is yours. {advice}")


@contextmanager
def output_file(path: Path, kind: str) -> Iterator[BinaryIO]:
    """It appears whole or not at all, with its kind and digest if its file system can keep them."""
    if path.exists() and not path.is_file():  # a pipe or /dev/null can't be replaced
        with path.open("wb") as file:
            yield file
        return
    with atomic_path(path.resolve()) as scratch:
        with scratch.open("wb") as file:
            yield file
        with suppress(AttributeError, OSError):
            os.setxattr(scratch, _ATTRIBUTE, f"{kind} {_digest(scratch)}".encode())


def refuse_writing_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    present = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.exists() and any(map(output.samefile, present)):
            raise InputError(f"{output} is an input, and would be overwritten. Choose another -o.")


def is_exported(path: Path) -> bool:
    """Whether kfs wrote this ONNX file. Such a file opens with its IR version."""
    return _has(path, rb"\A\x08") and b"kfs.format" in path.read_bytes()


def is_exported_header(path: Path) -> bool:
    return _has(path, rb"\A/\* A model written by kfs")


def is_predictions(path: Path) -> bool:
    """Whether this looks like a table from kfs-predict, with no column added."""
    return _has(path, rb"\A([^\n]*,)?prediction") and _has_only_columns(path, _PREDICTED)


def _refuse_unwritable(folder: Path, output: Path) -> None:
    """By trying, since permissions say nothing of quotas, mounts and access lists."""
    try:
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise InputError(f"Can't write {output}: {error.strerror}. Choose another place.") from None


def _mark(path: Path) -> str:
    try:
        return os.getxattr(path, _ATTRIBUTE).decode()
    except (AttributeError, OSError):  # only Linux has them, and a copy may lose them
        return ""


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_only_columns(path: Path, pattern: str) -> bool:
    """Whether each column after the first matches, and each row is as wide as the header."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(file)
        try:
            header = next(rows)
            is_known = all(re.fullmatch(pattern, name, re.DOTALL) for name in header[1:])
            return is_known and all(len(row) == len(header) for row in rows)
        except csv.Error:
            return False


def _has(path: Path, sign: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(sign, file.read(4096)))
