"""Run fits on threads, through a joblib backend, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._crossval.fits import Fit, Outcome, Workers, perform


@contextmanager
def scheduler_workers(
    data: Dataset, address: str, warn: Callable[[str], None]
) -> Iterator[Workers]:
    try:
        from kfs._crossval import cluster
    except ImportError:
        raise InputError("A scheduler needs Dask. Install kfs with its cluster extra.") from None
    with cluster.connect(address) as client:
        if not client.nthreads():
            warn(f"No worker has joined {address} yet. The run waits for one.")
        with cluster.dask_workers(client, data) as workers:
            yield workers


@contextmanager
def joblib_workers(data: Dataset, n_jobs: int | None) -> Iterator[Workers]:
    """Return threads, unless the caller has chosen a joblib backend.

    The compiled loop releases the GIL, and threads share the data, the traces and TensorFlow's
    start-up, so they pay even on a short run.
    """
    backend = get_active_backend(prefer="threads")[0]
    client = getattr(backend, "client", None)
    if client is not None:
        # joblib's own Dask backend would leave the data on one worker, and lose it with that one.
        from kfs._crossval import cluster

        if not (backend.nesting_level or cluster.is_on_a_worker()):
            with cluster.dask_workers(client, data) as workers:
                yield workers
            return
    # A Dask worker that waited for other workers could wait for ever. Multiprocessing, the one
    # backend that can't yield results as they come, forks, which hangs TensorFlow.
    on_threads = client is not None or not backend.supports_return_generator

    def work(fits: Sequence[Fit[Outcome]]) -> Iterator[tuple[int, Outcome]]:
        parallel = joblib.Parallel(
            1 if client else n_jobs,
            backend="threading" if on_threads else None,
            prefer="threads",
            return_as="generator_unordered",
            batch_size=1,
        )
        calls = (joblib.delayed(_numbered)(*item, data) for item in enumerate(fits))
        with _blas().limit(limits=1):  # held here too, or one thread would lift another's limit
            yield from parallel(calls)

    yield work


def _numbered(position: int, fit: Fit[Outcome], data: Dataset) -> tuple[int, Outcome]:
    with _blas().limit(limits=1):  # the number of threads changes floating-point sums
        return position, perform(fit, data)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
