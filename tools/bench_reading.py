"""Measure the reader: a wide CSV against pandas, streamed Parquet's memory, and time to refuse.

python tools/bench_reading.py csv
python tools/bench_reading.py parquet
python tools/bench_reading.py limits
"""

import bz2
import gzip
import lzma
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kfs._core.errors import InputError
from kfs._intake.load import load_dataset
from kfs._intake.options import ReadOptions

OPTIONS = ReadOptions(target=("class",))


@click.group()
def main() -> None:
    """Benchmarks of the reader, on files written to a temporary folder."""


@main.command()
@click.option("--rows", default=500)
@click.option("--columns", default=50_000)
@click.option("--digits", default=6, help="Significant digits of each value.")
@click.option("--repeats", default=3)
def csv(rows: int, columns: int, digits: int, repeats: int) -> None:
    """Best processor time of load_dataset and of pandas.read_csv, taking turns."""
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wide.csv")
        with path.open("w") as file:
            print("id", *(f"g{column}" for column in range(columns)), "class", sep=",", file=file)
            template = ",".join([f"%.{digits}g"] * columns)
            for row in range(rows):
                values = template % tuple(random.normal(size=columns))
                print(f"s{row}", values, "ab"[row % 2], sep=",", file=file)
        turns = [
            (_seconds(load_dataset, path, OPTIONS), _seconds(pd.read_csv, path))
            for _ in range(repeats)
        ]
        ours, theirs = np.min(turns, axis=0)
        print(f"{rows:,} × {columns:,}, {path.stat().st_size / 1e6:,.0f} MB")
        print(f"kfs {ours:.1f} s, pandas {theirs:.1f} s, ratio {ours / theirs:.2f}")


@main.command()
@click.option("--rows", default=200_000, help="Rows of the smaller file.")
@click.option("--columns", default=100)
def parquet(rows: int, columns: int) -> None:
    """Peak memory to load and stream a file of one row group, and one ten times as long."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.parquet")
        peaks = []
        for n_rows in (rows, 10 * rows):
            _in_new_process(_write_parquet, path, n_rows, columns)
            peaks.append(_in_new_process(_streaming_peak, path))
            size = path.stat().st_size / 1e6
            print(f"{n_rows:,} × {columns:,}, {size:,.0f} MB: peak {peaks[-1]:,.0f} MB")
        print(f"ratio {peaks[1] / peaks[0]:.2f}")


@main.command()
def limits() -> None:
    """Processor time to refuse packed text that is just past each limit."""
    long_numbers = b"0.123456789012345678,0.223456789012345678,1\n" * 100_000
    files: dict[str, tuple[Callable[[bytes], bytes], bytes, bytes, int]] = {
        "size, gzip": (gzip.compress, b"a,b,class\n", long_numbers, 1000),
        "size, bzip2": (bz2.compress, b"a,b,class\n", long_numbers, 1000),
        "size, xz": (lzma.compress, b"a,b,class\n", long_numbers, 1000),
        "values": (gzip.compress, b"a,b,c,d,e,f,g,h,i,class\n", (b"0," * 9 + b"1\n") * 10**5, 520),
        "rows": (gzip.compress, b"a,class\n", b"0,1\n" * 10**6, 102),
        "columns": (gzip.compress, b"a," * 5_100_000 + b"class\n", b"1," * 5_100_000 + b"1\n", 2),
        "line": (gzip.compress, b"", b"a" * 2**20, 140),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv.z")
        for limit, (pack, header, rows, repeats) in files.items():
            path.write_bytes(pack(header) + pack(rows) * repeats)
            start = time.process_time()
            try:
                load_dataset(path, OPTIONS)
            except InputError as error:
                print(f"{limit}: {time.process_time() - start:.1f} s. {error}")


def _seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def _in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _write_parquet(path: Path, n_rows: int, n_columns: int) -> None:
    random = np.random.default_rng(0)
    columns = {f"g{column}": random.normal(size=n_rows) for column in range(n_columns)}
    labels = pa.array(["a", "b"]).take(random.integers(2, size=n_rows))
    pq.write_table(pa.table(columns | {"class": labels}), path, row_group_size=n_rows)


def _streaming_peak(path: Path) -> float:
    """Peak resident memory in MB, on Linux."""
    X = load_dataset(path, OPTIONS).dataset.X
    if isinstance(X, np.ndarray):
        raise click.UsageError("That file fits in memory. Ask for more rows or columns.")
    for _ in X.blocks(np.arange(X.shape[1])):
        pass
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    main()
