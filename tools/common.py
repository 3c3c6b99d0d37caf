"""What the benchmarks share. Importing it fixes the number of threads at one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np  # noqa: E402
from sklearn.utils.parallel import Parallel, delayed  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

from kfs._core.dataset import Dataset  # noqa: E402
from kfs._intake.load import load_dataset  # noqa: E402
from kfs._intake.options import ReadOptions  # noqa: E402

threadpool_limits(1)  # NumPy may have loaded before the variables were set
ROOT = Path(__file__).resolve().parent.parent


def data_file(folder: Path, name: str) -> Path:
    for path in (folder / f"{name}.npz", folder / f"{name}.mat"):
        if path.exists():
            return path
    raise SystemExit(f"{folder} has neither {name}.npz nor {name}.mat.")


def dataset(folder: Path, name: str) -> Dataset:
    return load_dataset(data_file(folder, name), ReadOptions(task="classification")).dataset


def arrays(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    data = dataset(folder, name)
    return np.asarray(data.X, np.float32), data.target.values


def on_all_cores(work: Callable[..., Any], cases: Iterable[Sequence[Any]]) -> Iterator[Any]:
    """Yield `work(*case)` for each case in order, from one process a core."""
    workers = Parallel(-1, return_as="generator", max_nbytes=None, batch_size=1)
    return workers(delayed(work)(*case) for case in cases)


def seconds(
    work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The shortest time of several tries."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def measure(command: Sequence[object]) -> tuple[float, float, float]:
    """Run a program of this environment. Returns wall seconds, processor seconds and peak MB."""
    program, *arguments = map(str, command)
    start = time.perf_counter()
    process = subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{program} {' '.join(arguments)} failed.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def print_header(*headings: str) -> None:
    print()
    print_row(headings)
    print_row(["---"] * len(headings))


def print_row(cells: Iterable[object]) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
