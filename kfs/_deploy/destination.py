"""Decide where an exported file goes, and in which form."""

import threading
from dataclasses import dataclass
from pathlib import Path

from kfs._core.errors import InputError
from kfs._store import ownership

_writing = threading.Lock()  # two threads would share a scratch file


@dataclass(frozen=True)
class Destination:
    """These are the flags of `kfs-export`. Those that don't go together are refused."""

    path: Path
    overwrite: bool = False
    float64: bool = False
    label_index: bool = False
    int8: bool = False
    inputs: str | None = None  # "named" or "matrix". None takes the first if a column is text
    interval: float | None = None

    def __post_init__(self) -> None:
        path = self.path
        if self.is_header and (self.float64 or self.label_index):
            raise InputError(
                "A C header takes floats and gives no label. Leave out --float64 and --label-index."
            )
        if self.inputs not in (None, "named", "matrix"):
            raise InputError(f"inputs is {self.inputs!r}. Give 'named' or 'matrix'.")
        if self.is_header and (self.inputs == "named" or self.interval is not None):
            raise InputError("--inputs named and --interval are for an ONNX file. Leave them out.")
        if self.int8 and not self.is_header:
            raise InputError(f"--int8 is for a C header, and {path} doesn't end in .h.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
        ownership.refuse_replacing(path, self._kind, self.overwrite)

    @property
    def is_header(self) -> bool:
        return self.path.suffix.lower() == ".h"

    @property
    def _kind(self) -> ownership.Kind:
        return ownership.C_HEADER if self.is_header else ownership.ONNX_MODEL

    def write(self, content: bytes) -> None:
        try:
            with _writing, ownership.output_file(self.path, self._kind) as file:
                file.write(self._kind.sealed(content))
        except OSError as error:
            raise InputError(f"Can't write {self.path}: {error.strerror}.") from error
