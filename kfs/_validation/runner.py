"""Runs a list of fits on threads or a cluster, and skips those that are already done."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from kfs._core.dataset import Dataset
from kfs._core.result import FitResult
from kfs._validation.fits import Fit, perform

# Yields each fit's position and result, as they finish.
Workers = Callable[[Sequence[Fit]], Iterator[tuple[int, FitResult]]]


class Store(Protocol):
    def load(self, name: str) -> FitResult | None: ...

    def save(self, name: str, result: FitResult) -> None: ...


@dataclass(frozen=True)
class Runner:
    workers: Workers
    store: Store | None = None
    progress: Callable[[str, int, int], None] = lambda phase, done, total: None

    def run(self, phase: str, fits: Sequence[Fit]) -> list[FitResult]:
        stored = (self.store.load(fit.name) if self.store else None for fit in fits)
        done = {position: result for position, result in enumerate(stored) if result}
        waiting = [position for position in range(len(fits)) if position not in done]
        self.progress(phase, len(done), len(fits))
        if waiting:
            for place, result in self.workers([fits[position] for position in waiting]):
                if self.store:
                    self.store.save(fits[waiting[place]].name, result)
                done[waiting[place]] = result
                self.progress(phase, len(done), len(fits))
        return [done[position] for position in range(len(fits))]


@contextmanager
def joblib_workers(data: Dataset, n_jobs: int | None) -> Iterator[Workers]:
    """Threads, unless the caller has chosen a joblib backend.

    The compiled loop releases the GIL, and threads share the data, the traces and TensorFlow's
    start-up, so they pay even on a short run.
    """
    backend = get_active_backend(prefer="threads")[0]
    client = getattr(backend, "client", None)
    if client is not None and not backend.nesting_level:
        # joblib's own Dask backend would leave the data on one worker, and lose it with that one.
        from kfs._validation.cluster import dask_workers

        with dask_workers(client, data) as workers:
            yield workers
        return
    # A Dask worker that waited for other workers could wait for ever. Multiprocessing, the one
    # backend that can't yield results as they come, forks, which hangs TensorFlow.
    on_threads = client is not None or not backend.supports_return_generator

    def work(fits: Sequence[Fit]) -> Iterator[tuple[int, FitResult]]:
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


def _numbered(position: int, fit: Fit, data: Dataset) -> tuple[int, FitResult]:
    with _blas().limit(limits=1):  # the number of threads changes floating-point sums
        return position, perform(fit, data)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
