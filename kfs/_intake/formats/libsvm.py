"""Read LIBSVM text: `label index:value index:value …`."""

import re
from pathlib import Path

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError
from kfs._intake.formats.decoding import check_size, open_bytes
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.table import Table, array_table

_PAIRS = re.compile(rb"([-+\d.,eE]+\s+)?(qid:\d+\s+)?\d+:[-+\d.eE]+(\s+\d+:\S*|\s+\d*$)*\s*(#.*)?")
_LONE_LABEL = re.compile(rb"[-+\d.eE]+")


def looks_like_libsvm(start: bytes) -> bool:
    for line in start.splitlines():
        line = line.strip()
        if line and not line.startswith(b"#") and not _LONE_LABEL.fullmatch(line):
            return bool(_PAIRS.fullmatch(line))
    return False


def read_libsvm(path: Path, options: ReadOptions) -> Table:
    """A file shows neither its first index nor its width, so those of training come first."""
    from sklearn.datasets import load_svmlight_file

    options.refuse_transpose(path.name, "LIBSVM")
    check_size(path, b":", {"values": 1})
    with open_bytes(path) as file:
        matrix, labels = load_svmlight_file(file, zero_based=True, multilabel=True)
    has_zero = bool((matrix.indices == 0).any())
    base = options.trained.get("libsvm_base", 0 if has_zero else 1)
    if has_zero and base == 1:
        raise InputError(f"{path.name} has the index 0, and the training file counted from 1.")
    found = max(matrix.shape[1] - base, 0)
    is_named = options.trained.get("only_used_columns")  # then they are found by name
    width = found if is_named else options.trained.get("n_features", found)
    parts = matrix.data, matrix.indices - base, matrix.indptr
    matrix = sparse.csr_array(parts, shape=(matrix.shape[0], max(found, width)))
    notes = []
    if found > width:
        matrix = matrix[:, :width]
        notes.append(f"Indices past {width + base - 1:,} in {path.name} weren't in training.")
    if base == 1 and "libsvm_base" not in options.trained:
        notes.append(f"{path.name} counts from 1, so its index 1 is the column x0.")
    extras = _label_columns(path.name, labels)
    details = {"targets": list(extras), "reader": {"libsvm_base": base}, "notes": notes}
    return array_table(path.name, matrix, None, extras, options, None, **details)


def _label_columns(source: str, labels: list[tuple[float, ...]]) -> dict[str, np.ndarray]:
    if all(len(row) <= 1 for row in labels):
        return {"y": np.array([row[0] if row else np.nan for row in labels])}
    found = sorted({label for row in labels for label in row})
    limits.check_shape(source, (len(labels), len(found)))
    return {f"y{label:g}": np.array([label in row for row in labels], np.int8) for label in found}
