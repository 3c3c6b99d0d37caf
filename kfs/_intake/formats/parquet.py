"""Read Parquet, one file or a folder of them, a few columns and rows at a time."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.columns import Column
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.arrow import ArrowTable, to_series
from kfs._intake.tables.table import Table, id_heading

BLOCK_VALUES = 1_000_000
MAX_PORTABLE_BYTES = 10**9  # the scheduler and every worker hold a copy in memory
MAX_DECODER_BYTES = 128 * 2**20
_COLUMN_DECODER_BYTES = 3 * 2**20  # a dictionary and a page, packed and unpacked
_FORMAT = ds.ParquetFileFormat()


@dataclass(kw_only=True, eq=False)
class ParquetTable(Table):
    """It holds no open file, so it can be pickled and shared between threads."""

    files: list[ds.ParquetFileFragment]
    schema: pa.Schema

    def batches(self, positions: Sequence[int]) -> Iterator[ArrowTable]:
        """Yield these columns of every row, in blocks of bounded size."""
        names = [self.names[position] for position in positions]
        schema = pa.schema([self.schema.field(int(position)) for position in positions])
        block = partial(ArrowTable, self.source, names, na=self.na, decimal=self.decimal)
        first_row = 0
        for file in self.files:
            with limits.refusing_damage(self.source, "Parquet"):
                for data in _read_file(file, schema):
                    yield block(data=data, n_rows=data.num_rows, first_row=first_row)
                    first_row += data.num_rows
        if first_row != self.n_rows:
            raise InputError(f"{self.source} is damaged, or changed while it was being read.")

    def in_memory(self, positions: Sequence[int], n_rows: float = np.inf) -> ArrowTable:
        """Return these columns of all rows, or of at least the first `n_rows`."""
        blocks, n_bytes = [], 0
        for block in self.batches(positions):
            blocks.append(block.data)
            limits.check_bytes(self.source, n_bytes := n_bytes + block.data.nbytes)
            if block.first_row + block.n_rows >= n_rows:
                break
        data = pa.Table.from_batches(blocks)
        row_names = positions.index(self.row_names) if self.row_names in positions else None
        return replace(block, data=data, n_rows=data.num_rows, first_row=0, row_names=row_names)

    def portable(self) -> "ParquetTable":
        paths = [Path(file.path) for file in self.files]
        if sum(path.stat().st_size for path in paths) > MAX_PORTABLE_BYTES:
            return self
        files = [
            _FORMAT.make_fragment(pa.py_buffer(path.read_bytes()), None, file.partition_expression)
            for path, file in zip(paths, self.files, strict=True)
        ]
        return replace(self, files=files)

    def is_streamed(self, n_columns: int) -> bool:
        return 8 * self.n_rows * n_columns > limits.STREAM_ABOVE_BYTES

    def sample(self, position: int) -> Column:
        return self.in_memory([position], n_rows=1).column(0)

    def values(self, position: int) -> pd.Series:
        with limits.refusing_damage(self.source, "Parquet"):
            return to_series(pa.chunked_array([b.data.column(0) for b in self.batches([position])]))

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        blocks = [block.numbers(range(len(positions))) for block in self.batches(positions)]
        return np.concatenate([matrix for matrix, _ in blocks]), blocks[0][1]


def read_parquet(path: Path, options: ReadOptions) -> ParquetTable:
    source = path.resolve().name if path.is_dir() else path.name
    path = path.resolve()
    paths, folders = [path.as_posix()], ds.FileSystemFactoryOptions()
    if path.is_dir():  # folders such as site=north/ add a column
        paths = _parts(path)
        folders = ds.FileSystemFactoryOptions(path.as_posix(), ds.HivePartitioning.discover())
    with limits.refusing_damage(source, "Parquet"):
        factory = ds.FileSystemDatasetFactory(LocalFileSystem(), paths, _FORMAT, folders)
        *stored, of_folders = factory.inspect_schemas()
        schema = pa.unify_schemas(stored, promote_options="permissive")
        if odd := {name for part in stored for name in set(schema.names) - set(part.names)}:
            raise InputError(f"Only some files in {source} have {listing(sorted(odd))}.")
        for name in of_folders.names:  # as text, so that 007 keeps its zeros
            schema = schema if name in schema.names else schema.append(pa.field(name, pa.string()))
        dataset = factory.finish(schema)
        files, n_rows = list(dataset.get_fragments()), dataset.count_rows()
        index = (stored[0].pandas_metadata or {}).get("index_columns", [])
        names = [cells.to_text(name) for name in schema.names]
    limits.check_shape(source, (1, len(names)))
    # pandas saves any index that isn't 0, 1, 2… as a column.
    levels = [position for position, name in enumerate(schema.names) if name in index]
    if levels and names[levels[0]] == "__index_level_0__":
        names[levels[0]] = id_heading(names)
    details: dict[str, Any] = {
        "index": levels,
        "row_names": next(iter(levels), None),
        "decimal": options.decimal,
    }
    return ParquetTable(source, names, n_rows, files=files, schema=schema, **details)


def _parts(folder: Path) -> list[str]:
    """part-2 comes before part-10, so that rows keep the order they were written in."""
    found = ds.dataset(folder, schema=pa.schema([])).files  # without hidden files, like _SUCCESS
    parts = [file for file in found if _is_part(Path(file))]
    if not parts:
        raise InputError(f"{folder.name} is a folder with no Parquet or .mtx files. Name a file.")
    return sorted(parts, key=partial(re.compile(r"\d+").sub, lambda digits: digits[0].zfill(20)))


def _is_part(path: Path) -> bool:
    """Hive writes `000000_0`. A damaged file with the extension is a part, and is refused."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" or path.suffix.lower() in (".parquet", ".parq", ".pq")


def _read_file(part: ds.ParquetFileFragment, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The fragment's own `to_batches` reads ahead without bound, so it isn't used."""
    if part.buffer is None and not Path(part.path).exists():
        raise InputError(
            f"{part.path} is missing. Leave it in place during a run. On a cluster, Parquet of "
            f"more than {MAX_PORTABLE_BYTES / 1e9:g} GB must be at that path on every worker."
        )
    of_folders = ds.get_partition_keys(part.partition_expression)
    stored = [name for name in schema.names if name not in of_folders]
    # Unbuffered, a whole column of a row group is read at once, however long it is.
    with pq.ParquetFile(part.open(), buffer_size=2**16, pre_buffer=False) as file:
        for group in range(file.num_row_groups):
            for batch in _read_group(file, group, stored):
                for name, value in of_folders.items():
                    batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
                batch = batch if batch.schema == schema else batch.select(schema.names).cast(schema)
                batch.validate(full=True)
                yield batch


def _read_group(file: pq.ParquetFile, group: int, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Yield a row group in batches.

    Each open column holds whole pages, so a group that is both long and wide is decoded a band
    of columns at a time into a temporary file, and put together from there.
    """
    n_rows = max(128, BLOCK_VALUES // max(16, len(names)))
    read = partial(file.iter_batches, n_rows, [group], use_threads=False)
    length = file.metadata.row_group(group).num_rows
    width = max(1, MAX_DECODER_BYTES // min(16 * length + 1, _COLUMN_DECODER_BYTES))
    if len(names) <= width or length <= n_rows:
        yield from read(names)
        return
    with tempfile.TemporaryFile() as spill:
        bands: list[list[int]] = []
        for start in range(0, len(names), width):
            bands.append([])
            for batch in read(names[start : start + width]):
                bands[-1].append(spill.tell())
                with pa.ipc.new_stream(spill, batch.schema) as writer:
                    writer.write_batch(batch)
        for offsets in zip(*bands, strict=True):
            columns = []
            for offset in offsets:
                spill.seek(offset)
                columns += pa.ipc.open_stream(spill).read_next_batch().columns
            yield pa.RecordBatch.from_arrays(columns, names)
