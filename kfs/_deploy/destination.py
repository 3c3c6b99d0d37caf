"""Where an exported file goes."""

import threading
from pathlib import Path

from kfs._core.errors import InputError
from kfs._store import ownership

_writing = threading.Lock()  # two threads would share a scratch file


def checked_path(path: Path | str) -> Path:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}. Create it first.")
    return path


def refuse_replacing(path: Path) -> None:
    """Stop unless the file can be written, and is new or an earlier export of the same kind."""
    is_of_kind = ownership.is_exported_header if _is_header(path) else ownership.is_exported
    ownership.refuse_replacing(checked_path(path), _kind(path), is_of_kind)


def write_file(path: Path, content: bytes) -> None:
    try:
        with _writing:
            refuse_replacing(path)
            with ownership.output_file(path, _kind(path)) as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error


def _is_header(path: Path) -> bool:
    return path.suffix.lower() == ".h"


def _kind(path: Path) -> str:
    return "a C header" if _is_header(path) else "an ONNX model"
