"""Checking the framing of a MATLAB v5 file before SciPy reads it.

SciPy trusts each element's type code, and a damaged one crashes the process.
"""

import io
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from kfs._readers import limits

_HEADER_BYTES = 128
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL_CLASS, _SPARSE_CLASS, _PLAIN_CLASSES = 1, 5, range(4, 16)
_COMPLEX_FLAG = 0x800


def find_variables(path: Path) -> list[int]:
    """Where each variable starts (nowhere in a v4 file), unless they unpack past the limit."""
    offsets, total, size = [], 0, path.stat().st_size
    with path.open("rb") as file:
        order = _BYTE_ORDERS.get(file.read(_HEADER_BYTES)[-2:])
        while order and (start := file.tell()) < size:
            kind, n_bytes = struct.unpack(f"{order}II", file.read(8))
            end = file.tell() + n_bytes
            if end > size:
                raise EOFError("it ends inside a variable")
            if kind == _COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(min(n_bytes, 4096)), 8)
                n_bytes = struct.unpack(f"{order}II", tag)[1]
            total += n_bytes
            limits.check_bytes(path.name, total)
            offsets.append(start)
            file.seek(end)
    return offsets


def checked_variable(path: Path, offset: int) -> io.BytesIO:
    """A file of just this variable, unpacked and well framed."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
        order = _BYTE_ORDERS[header[-2:]]
        file.seek(offset)
        tag = file.read(8)
        kind, n_bytes = struct.unpack(f"{order}II", tag)
        body = file.read(n_bytes)
    if kind == _COMPRESSED:
        unpacker = zlib.decompressobj()
        tag = unpacker.decompress(body, 8)
        # One byte more than stated, to reach the checksum.
        body = unpacker.decompress(
            unpacker.unconsumed_tail, struct.unpack(f"{order}II", tag)[1] + 1
        )
    _check_matrix(memoryview(body), order)
    return io.BytesIO(b"".join([header, tag, body]))


def _check_matrix(body: memoryview, order: str) -> None:
    if not body:  # an empty cell
        return
    (_, flag_bytes), (_, shape), _name, *parts = _elements(body, order)
    flags, _ = struct.unpack(f"{order}II", flag_bytes)
    array_class = flags & 0xFF
    if array_class == _CELL_CLASS:
        is_sound = all(kind == _MATRIX for kind, _ in parts)
        for _, cell in parts:
            _check_matrix(cell, order)
    else:
        n_parts = (3 if array_class == _SPARSE_CLASS else 1) + bool(flags & _COMPLEX_FLAG)
        is_sound = array_class in _PLAIN_CLASSES and len(parts) == n_parts
        is_sound &= all(kind in _PLAIN_TYPES for kind, _ in parts)
    sizes = struct.unpack(f"{order}{len(shape) // 4}I", shape)
    is_sound &= len(sizes) > 1 and (array_class == _SPARSE_CLASS or math.prod(sizes) <= len(body))
    if not is_sound:
        raise ValueError("a variable doesn't hold the numbers or text that it declares")


def _elements(body: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start < len(body):
        kind, n_bytes = struct.unpack_from(f"{order}II", body, start)
        if kind >> 16:  # up to four bytes share their tag's eight
            yield kind & 0xFFFF, body[start + 4 : start + 4 + (kind >> 16)]
            start += 8
        else:
            yield kind, body[start + 8 : start + 8 + n_bytes]
            start += 8 + (n_bytes + 7) // 8 * 8
