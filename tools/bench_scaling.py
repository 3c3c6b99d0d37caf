"""How a whole `kfs-train` grows with the table and with the workers, on made-up data."""

import json
import os
import resource
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import measure, print_header, print_row
from scipy import sparse


def table(n_rows: int, n_columns: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Two classes that the first five columns determine."""
    X = np.random.default_rng(seed).standard_normal((n_rows, n_columns), np.float32)
    return X, (X[:, :5].sum(axis=1) > 0).astype(int)


def train(path: Path, *flags: object) -> tuple[float, float, str]:
    """Returns the seconds, the peak MB, and how many of the five planted columns were found."""
    run = path.with_name("run")
    wall, _, peak = measure(
        ["kfs-train", path, "-k", 5, "--quiet", "--overwrite", "-o", run, *flags]
    )
    selected = json.loads((run / "result.json").read_text())["selected"]
    return wall, peak, f"{len({f'x{j}' for j in range(5)} & set(selected))} of 5"


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@main.command()
@click.pass_obj
def size(scratch: Path) -> None:
    """Ten times the rows, and ten times the columns."""
    print_header("Table", "Time", "Peak memory", "Planted columns found")
    first = None
    for shape in ((5000, 200), (50_000, 200), (5000, 2000)):
        X, y = table(*shape)
        np.savez(scratch / "table.npz", X=X, y=y)
        wall, peak, found = train(scratch / "table.npz", "--cv", 3)
        first = first or (wall, peak)
        costs = (
            f"{wall:.0f} s ({wall / first[0]:.1f}×)",
            f"{peak:,.0f} MB ({peak / first[1]:.1f}×)",
        )
        print_row([f"{shape[0]:,} × {shape[1]:,}", *costs, found])


@main.command()
@click.option("--resamples", default=50, help="Sets the length of the run.")
@click.pass_obj
def workers(scratch: Path, resamples: int) -> None:
    """Two workers, beside one worker that is held to one core."""
    X, y = table(20_000, 300)
    np.savez(scratch / "table.npz", X=X, y=y)
    times, results = [], []
    for jobs in (2, 1):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:jobs])
        times.append(train(scratch / "table.npz", "--stability", resamples, "--jobs", jobs)[0])
        results.append(json.loads((scratch / "run/result.json").read_text()) | {"command": ""})
    print(f"One worker {times[1]:.0f} s, two {times[0]:.0f} s: {times[1] / times[0]:.2f}×")
    print("The results are", "identical." if results[0] == results[1] else "DIFFERENT.")


@main.command("sparse")
@click.pass_obj
def sparse_table(scratch: Path) -> None:
    """50,000 × 100,000 at 0.1% density, trained and exported."""
    rng = np.random.default_rng(0)
    planted = sparse.random_array((50_000, 5), density=0.13, rng=rng, format="csr")
    noise = sparse.random_array((50_000, 99_995), density=0.001, rng=rng, format="csr")
    X = sparse.hstack([planted, noise], format="csr")
    y = (planted.sum(axis=1) > 0).astype(int)
    parts = {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    np.savez(scratch / "table.npz", format="csr", shape=X.shape, y=y, **parts)
    wall, peak, found = train(scratch / "table.npz")
    export_peak = measure(["kfs-export", scratch / "run"])[2]
    print(f"Training: {wall:.0f} s, {peak:,.0f} MB, found {found}. Export: {export_peak:,.0f} MB.")


@main.command()
@click.option("--cap", default=2500, help="MB of data that a process may allocate.")
@click.pass_obj
def stream(scratch: Path, cap: int) -> None:
    """Ten times the rows of a Parquet file, the larger beyond the process's memory cap."""
    print_header("Table", "File", "Time", "Peak memory", "Planted columns found")
    path, peaks = scratch / "table.parquet", []
    names = [*(f"x{j}" for j in range(200)), "label"]
    schema = pa.schema([(name, pa.int64() if name == "label" else pa.float64()) for name in names])
    resource.setrlimit(resource.RLIMIT_DATA, (cap * 2**20, cap * 2**20))
    for n_rows in (180_000, 1_800_000):
        with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
            for part in range(n_rows // 20_000):
                X, y = table(20_000, 200, part)
                writer.write_table(pa.table([*X.T.astype(float), y], schema=schema))
        wall, peak, found = train(path, "--target", "label", "--cv", 2)
        peaks.append(peak)
        memory = f"{peak:,.0f} MB ({peak / peaks[0]:.2f}×)"
        file = f"{path.stat().st_size / 2**20:,.0f} MB"
        print_row([f"{n_rows:,} × 200", file, f"{wall:.0f} s", memory, found])


if __name__ == "__main__":
    main()
