"""Runs a list of tasks on threads or a cluster, and skips those that are already done."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import joblib
from threadpoolctl import ThreadpoolController

from kfs._core.dataset import Dataset
from kfs._core.result import Outcome
from kfs._validation.fits import Solver, Task, perform

# Yields each task's position and outcome, as they finish.
Workers = Callable[[Sequence[Task]], Iterator[tuple[int, Outcome]]]


class Store(Protocol):
    def load(self, name: str) -> Outcome | None: ...

    def save(self, name: str, outcome: Outcome) -> None: ...


@dataclass(frozen=True)
class Runner:
    workers: Workers
    store: Store | None = None
    progress: Callable[[str, int, int], None] = lambda phase, done, total: None

    def run(self, phase: str, tasks: Sequence[Task]) -> list[Outcome]:
        stored = (self.store.load(task.name) if self.store else None for task in tasks)
        done = {position: outcome for position, outcome in enumerate(stored) if outcome}
        waiting = [position for position in range(len(tasks)) if position not in done]
        self.progress(phase, len(done), len(tasks))
        if waiting:
            for place, outcome in self.workers([tasks[position] for position in waiting]):
                if self.store:
                    self.store.save(tasks[waiting[place]].name, outcome)
                done[waiting[place]] = outcome
                self.progress(phase, len(done), len(tasks))
        return [done[position] for position in range(len(tasks))]


def joblib_workers(data: Dataset, solver: Solver, n_jobs: int | None) -> Workers:
    """Threads, unless the caller has chosen a joblib backend.

    The compiled loop releases the GIL, and threads share the data, the traces and TensorFlow's
    start-up, so they pay even on a short run.
    """

    def work(tasks: Sequence[Task]) -> Iterator[tuple[int, Outcome]]:
        parallel = joblib.Parallel(
            n_jobs, prefer="threads", return_as="generator_unordered", batch_size=1
        )
        calls = (joblib.delayed(_numbered)(*item, data, solver) for item in enumerate(tasks))
        with _blas().limit(limits=1):  # held here too, or one thread would lift another's limit
            yield from parallel(calls)

    return work


def _numbered(position: int, task: Task, data: Dataset, solver: Solver) -> tuple[int, Outcome]:
    with _blas().limit(limits=1):  # the number of threads changes floating-point sums
        return position, perform(task, data, solver)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
