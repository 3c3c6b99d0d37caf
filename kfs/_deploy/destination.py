"""Where an exported file goes."""

import threading
from pathlib import Path

from kfs._core.errors import InputError
from kfs._store.files import atomic_path

_writing = threading.Lock()  # two threads would share a scratch file


def checked_path(path: Path | str) -> Path:
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}. Create it first.")
    return path


def write_file(path: Path, content: bytes) -> None:
    try:
        with _writing, atomic_path(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error
