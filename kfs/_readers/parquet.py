"""Parquet, one file or a folder of them, read a few columns and rows at a time."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kfs._core.errors import InputError, listing
from kfs._readers import cells, limits
from kfs._readers.arrow import ArrowTable, to_series
from kfs._readers.columns import Column
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table

BLOCK_VALUES = 1_000_000
MAX_PORTABLE_BYTES = 10**9  # the scheduler and every worker hold a copy in memory
MAX_DECODER_BYTES = 128 * 2**20
_COLUMN_DECODER_BYTES = 3 * 2**20  # a dictionary and a page, packed and unpacked
_FEWEST_BLOCK_ROWS = 128


@dataclass(frozen=True)
class _Part:
    path: Path
    folder_values: dict[str, str | None] = field(default_factory=dict)  # from `site=north/`
    content: bytes | None = field(default=None, repr=False)  # the file, for another machine


@dataclass(kw_only=True)
class ParquetTable(Table):
    """Holds no open file, so it can be pickled and shared between threads."""

    parts: list[_Part]
    schema: pa.Schema

    def batches(self, positions: Sequence[int]) -> Iterator[ArrowTable]:
        """Yield these columns of every row, in blocks of bounded size."""
        names = [self.names[position] for position in positions]
        schema = pa.schema([self.schema.field(int(position)) for position in positions])
        n_rows = max(_FEWEST_BLOCK_ROWS, BLOCK_VALUES // max(16, len(names)))
        first_row = 0
        for part in self.parts:
            for data in _read_part(part, schema, n_rows):
                yield ArrowTable(
                    source=self.source,
                    names=names,
                    n_rows=data.num_rows,
                    na=self.na,
                    data=data,
                    first_row=first_row,
                )
                first_row += data.num_rows
        if first_row != self.n_rows:
            raise InputError(f"{self.source} is damaged, or changed while it was being read.")

    def in_memory(self, positions: Sequence[int], n_rows: int | None = None) -> ArrowTable:
        """These columns of all rows, or of at least the first `n_rows`."""
        blocks = []
        n_bytes = 0
        for block in self.batches(positions):
            blocks.append(block.data)
            n_bytes += block.data.nbytes
            limits.check_bytes(self.source, n_bytes)
            if n_rows is not None and block.first_row + block.n_rows >= n_rows:
                break
        data = pa.Table.from_batches(blocks)
        return ArrowTable(
            source=self.source,
            names=[self.names[position] for position in positions],
            n_rows=data.num_rows,
            row_names=positions.index(self.row_names) if self.row_names in positions else None,
            na=self.na,
            data=data,
        )

    def portable(self) -> "ParquetTable":
        if sum(part.path.stat().st_size for part in self.parts) > MAX_PORTABLE_BYTES:
            return self
        return replace(self, parts=[replace(p, content=p.path.read_bytes()) for p in self.parts])

    def sample(self, position: int) -> Column:
        return self.in_memory([position], n_rows=1).column(0)

    def values(self, position: int) -> pd.Series:
        with limits.refusing_damage(self.source, "Parquet"):
            chunks = [block.data.column(0) for block in self.batches([position])]
            return to_series(pa.chunked_array(chunks))

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        blocks = [block.numbers(range(len(positions))) for block in self.batches(positions)]
        return np.concatenate([matrix for matrix, _ in blocks]), blocks[0][1]


def read_parquet(path: Path, options: ReadOptions) -> ParquetTable:
    source = path.resolve().name if path.is_dir() else path.name
    parts = _find_parts(path.resolve())
    schemas: list[pa.Schema] = []
    n_rows = 0
    for part in parts:
        with limits.refusing_damage(part.path.name, "Parquet"), _open(part) as file:
            schema = file.schema_arrow
            n_rows += file.metadata.num_rows
            for name in part.folder_values:
                if name not in schema.names:
                    schema = schema.append(pa.field(name, pa.string()))
            if schemas and (odd := set(schema.names) ^ set(schemas[0].names)):
                raise InputError(
                    f"{part.path.name} and {parts[0].path.name} in {source} have different "
                    f"columns: {listing(sorted(odd))}."
                )
            schemas.append(schema)
    with limits.refusing_damage(source, "Parquet"):
        if len(set(schemas[0].names)) < len(schemas[0].names):
            raise InputError(f"{source} repeats a column name, so its columns can't be told apart.")
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        index = (schemas[0].pandas_metadata or {}).get("index_columns", [])
        names = [cells.to_text(name) for name in schema.names]
    limits.check_shape(source, (1, len(names)))
    # pandas saves any index that isn't 0, 1, 2… as a column.
    row_names = next((at for at, name in enumerate(schema.names) if name in index), None)
    if row_names is not None and names[row_names] == "__index_level_0__":
        names[row_names] = "id" if "id" not in names else "row"
    return ParquetTable(
        source=source,
        names=names,
        n_rows=n_rows,
        row_names=row_names,
        na=options.na,
        parts=parts,
        schema=schema,
    )


def _find_parts(path: Path) -> list[_Part]:
    if not path.is_dir():
        return [_Part(path)]
    parts = []
    for file in sorted(path.rglob("*"), key=_natural_order):
        steps = file.relative_to(path).parts
        is_hidden = any(step.startswith((".", "_")) for step in steps)
        if file.is_file() and file.suffix.lower() in (".parquet", ".parq", ".pq") and not is_hidden:
            pairs = (unquote(step).split("=", 1) for step in steps[:-1] if "=" in step)
            values = {k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs}
            parts.append(_Part(file, values))
    if not parts:
        raise InputError(f"{path.name} is a folder with no .parquet files. Name a file in it.")
    return parts


def _natural_order(path: Path) -> str:
    """part-2 comes before part-10, so that rows keep the order they were written in."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _open(part: _Part) -> pq.ParquetFile:
    source = part.path if part.content is None else pa.BufferReader(part.content)
    # Unbuffered, a whole column of a row group is read at once, however long it is.
    return pq.ParquetFile(source, buffer_size=2**16, pre_buffer=False)


def _read_part(part: _Part, schema: pa.Schema, n_rows: int) -> Iterator[pa.RecordBatch]:
    if part.content is None and not part.path.exists():
        raise InputError(
            f"{part.path} is missing. Leave it in place during a run. On a cluster, Parquet of "
            f"more than {MAX_PORTABLE_BYTES / 1e9:g} GB must be at that path on every worker."
        )
    with limits.refusing_damage(part.path.name, "Parquet"), _open(part) as file:
        stored = set(file.schema_arrow.names)
        wanted = [name for name in schema.names if name in stored]
        for group in range(file.num_row_groups):
            for batch in _read_group(file, group, wanted, n_rows):
                if not batch.schema.equals(schema):
                    columns = [
                        batch.column(name).cast(kind)
                        if name in stored
                        else pa.repeat(pa.scalar(part.folder_values[name], kind), batch.num_rows)
                        for name, kind in zip(schema.names, schema.types, strict=True)
                    ]
                    batch = pa.RecordBatch.from_arrays(columns, schema.names)
                batch.validate(full=True)
                yield batch


def _read_group(
    file: pq.ParquetFile, group: int, names: list[str], n_rows: int
) -> Iterator[pa.RecordBatch]:
    """Yield a row group in batches.

    Each open column holds whole pages, so a group that is both long and wide is decoded a band
    of columns at a time into a temporary file, and put together from there.
    """
    metadata = file.metadata.row_group(group)
    column_bytes = max(metadata.total_byte_size // metadata.num_columns, 16 * metadata.num_rows, 1)
    width = max(1, MAX_DECODER_BYTES // min(column_bytes, _COLUMN_DECODER_BYTES))
    if len(names) <= width or metadata.num_rows <= n_rows:
        yield from file.iter_batches(n_rows, [group], names, use_threads=False)
        return
    with tempfile.TemporaryFile() as spill:
        bands = []
        for start in range(0, len(names), width):
            band = names[start : start + width]
            offsets = []
            for batch in file.iter_batches(n_rows, [group], band, use_threads=False):
                offsets.append(spill.tell())
                with pa.ipc.new_stream(spill, batch.schema) as writer:
                    writer.write_batch(batch)
            bands.append(offsets)
        for pieces in zip(*bands, strict=True):
            columns = []
            for offset in pieces:
                spill.seek(offset)
                columns += pa.ipc.open_stream(spill).read_next_batch().columns
            yield pa.RecordBatch.from_arrays(columns, names)
