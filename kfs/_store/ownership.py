"""Tell the files that kfs wrote from a user's own, which it doesn't change or delete.

Only a digest proves that a file is kfs's and unchanged. A folder of results lists its files'
digests. A single file carries its own, at its end or in an extended attribute, so that nothing else
appears beside it.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from kfs._core.errors import InputError, listing
from kfs._store import packing
from kfs._store.files import atomic_path, flush_to_disk

RESULT, FEATURES, MODEL = "result.json", "features.csv", "model.keras"
PANELS, REPORT, IDENTITY = "panels.npz", "report.html", "run.json"
PREDICTIONS, COEFFICIENTS, CHECKPOINTS = "predictions.csv", "coefficients.csv", "checkpoints"
FIGURES, DIGESTS = "figures", ".digests"
VERSION = "kfs's version"  # a key of every run's identity

_RUN = (RESULT, FEATURES, PREDICTIONS, COEFFICIENTS, MODEL, PANELS, REPORT, IDENTITY)
_VALIDATION = (RESULT, PREDICTIONS, REPORT)
_ATTRIBUTE = "user.kfs.sha256"


# Folders of results


def recorded_identity(folder: Path) -> dict[str, Any] | None:
    try:
        recorded = json.loads((folder / IDENTITY).read_text())
    except (OSError, ValueError):
        return None
    return recorded if isinstance(recorded, dict) and VERSION in recorded else None


def is_run(folder: Path) -> bool:
    has_panels = (folder / PANELS).is_file() and packing.is_packed(folder / PANELS)
    return bool(recorded_identity(folder) or has_panels or checkpoint_files(folder))


def checkpoint_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob(f"{CHECKPOINTS}/*.npz") if packing.is_packed(path)]


def figure_files(folder: Path) -> list[Path]:
    """List the figures that kfs wrote, and that nobody has changed."""
    return sorted(filter(_is_listed, (folder / FIGURES).glob("*.svg")))


def run_files(folder: Path) -> list[Path]:
    """List where a run writes, outside its checkpoints."""
    return [folder / name for name in _RUN]


def leftovers(folder: Path) -> list[Path]:
    """List the scratch files of a run that was killed."""
    own = re.compile(rf"\.partial-\d+-({'|'.join(map(re.escape, _RUN))})")
    found = [path for path in folder.glob(".partial-*") if own.fullmatch(path.name)]
    found += folder.glob(f"{FIGURES}/.partial-[0-9]*-*.svg")
    return found + list(folder.glob(f"{CHECKPOINTS}/.partial-[0-9]*-*.npz"))


def refuse_foreign_files(folder: Path, overwrite: bool = False) -> None:
    """Stop if a run can't write in this folder, or would write over something of the user's."""
    refuse_unwritable_folder(folder)
    checkpoints, holds_run = folder / CHECKPOINTS, is_run(folder)
    _refuse_any(folder, [FIGURES] * (folder / FIGURES).is_file())
    if not holds_run:
        is_taken = checkpoints.is_file() or any(checkpoints.glob("*"))
        _refuse_any(folder, [CHECKPOINTS] * is_taken + _present(folder, _RUN))
    # Nobody edits the identity, and each checkpoint names its own run, so a damaged one may go.
    unproved = [n for n in _present(folder, _RUN) if n != IDENTITY and not _is_listed(folder / n)]
    if _digests(folder / RESULT) or not (folder / RESULT).exists() or not unproved:
        _refuse_any(folder, unproved)
    elif not overwrite:  # formats 1 and 2 had no digests
        raise InputError(
            f"{folder} has no digests, so kfs can't tell whether you changed {listing(unproved)}. "
            "Choose another folder, or overwrite (--overwrite)."
        )


def refuse_foreign_files_of_validation(folder: Path) -> None:
    """Do likewise for a validation, which never writes into a run."""
    refuse_unwritable_folder(folder)
    if is_run(folder):
        raise InputError(
            f"{folder} holds a training run, whose results would be lost. "
            f"Choose another -o, such as {folder / 'validation'}."
        )
    _refuse_any(folder, [n for n in _present(folder, _VALIDATION) if not _is_listed(folder / n)])


def refuse_unwritable_folder(folder: Path) -> None:
    """The folder and its parents needn't exist yet. Nothing is created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{folder} can't be a folder: a file is in the way. Choose another -o.")
    _refuse_unwritable(nearest, folder)


def write_together(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write each named file, and list its digest. None is replaced until all are on the disk.

    They then appear in order. The list only grows, and does so first, so it holds after a crash.
    """
    with ExitStack() as stack:
        scratches = {n: stack.enter_context(atomic_path(folder / n)) for n in reversed([*writers])}
        lines = []
        for name, write in writers.items():
            write(scratches[name])
            flush_to_disk(scratches[name])
            if (digest := _digest(scratches[name])) not in _digests(folder / name):
                lines.append(f"{digest}  {name}\n")
        with (folder / DIGESTS).open("a", encoding="utf-8") as file:
            file.writelines(lines)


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


def _present(folder: Path, names: Iterable[str]) -> list[str]:
    """An empty file has nothing to lose."""
    paths = (folder / name for name in names if os.path.lexists(folder / name))
    return [path.name for path in paths if not path.is_file() or path.stat().st_size]


def _refuse_any(folder: Path, names: list[str]) -> None:
    if changed := [
        name for name in names if _digests(folder / name) and not _is_listed(folder / name)
    ]:
        raise InputError(
            f"{listing(changed)} in {folder} changed after kfs wrote it, so it is yours, and is "
            "never replaced. Choose another -o, or move that away."
        )
    if names:
        raise InputError(
            f"{folder} holds {listing(names)}, which kfs didn't write for this and never replaces, "
            "even with --overwrite. Choose another -o, or move that away."
        )


def _is_listed(path: Path) -> bool:
    return path.is_file() and bool(listed := _digests(path)) and _digest(path) in listed


def _digests(path: Path) -> set[str]:
    try:
        lines = (path.parent / DIGESTS).read_text(encoding="utf-8", errors="replace").splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return set()
    return {line.split()[0] for line in lines if line.endswith(f"  {path.name}")}


# Single files


class Kind(NamedTuple):
    """This is a kind of single file.

    If its format has room, it ends in a seal with its own digest.
    """

    name: str
    seal: tuple[bytes, bytes] | None = None  # what stands before and after the digest

    def sealed(self, content: bytes) -> bytes:
        if self.seal is None:
            return content
        return content + hashlib.sha256(content).hexdigest().encode().join(self.seal)

    def is_intact(self, path: Path) -> bool:
        """Tell whether kfs wrote this file as one of this kind, and nobody has changed it."""
        if self.seal is not None:
            content = path.read_bytes()
            if content == self.sealed(content[: -len(self.sealed(b""))]):
                return True
        try:
            return os.getxattr(path, _ATTRIBUTE).decode() == f"{self.name} {_digest(path)}"
        except (AttributeError, OSError):  # only Linux has them, and a copy may lose them
            return False


# A protocol buffer may be appended to. These bytes open field 6, `doc_string`, of 75 bytes.
ONNX_MODEL = Kind("an ONNX model", (b"\x32\x4bkfs sha256 ", b""))
C_HEADER = Kind("a C header", (b"/* kfs sha256 ", b" */\n"))
TABLE = Kind("predictions of kfs-predict")


def refuse_replacing(path: Path, kind: Kind, overwrite: bool) -> None:
    """Stop unless `path` can be written, and is new, intact and of this kind, or given up."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if path.exists() and not path.is_file():  # a pipe or a device, which is written through
        return
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}. Create it first.")
    _refuse_unwritable(path.resolve().parent, path)
    if not path.exists() or not path.stat().st_size:  # such as mktemp makes
        return
    if path.name == DIGESTS or _digests(path):
        raise InputError(f"{path} belongs to a run or a validation. Choose another name.")
    if not (overwrite or kind.is_intact(path)):
        raise InputError(
            f"{path} exists, and kfs didn't write it as {kind.name}, or it has changed since. "
            "Choose another name, or overwrite (--overwrite)."
        )


@contextmanager
def output_file(path: Path, kind: Kind) -> Iterator[BinaryIO]:
    """Yield a file that appears whole or not at all. One without a seal is marked, if it can be."""
    if path.exists() and not path.is_file():  # a pipe or /dev/null can't be replaced
        with path.open("wb") as file:
            yield file
        return
    with atomic_path(path.resolve()) as scratch:
        with scratch.open("wb") as file:
            yield file
        if kind.seal is None:
            with suppress(AttributeError, OSError):
                os.setxattr(scratch, _ATTRIBUTE, f"{kind.name} {_digest(scratch)}".encode())


def refuse_writing_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    present = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.exists() and any(map(output.samefile, present)):
            raise InputError(f"{output} is an input, and would be overwritten. Choose another -o.")


def _refuse_unwritable(folder: Path, output: Path) -> None:
    """Try it, since permissions say nothing of quotas, mounts and access lists."""
    try:
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise InputError(f"Can't write {output}: {error.strerror}. Choose another place.") from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
