"""Print what `kfs-train` understood, its progress, and the result."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

from kfs._cli.shell import err, out
from kfs._core.run import Source
from kfs._crossval.problem import Problem
from kfs._store.ownership import COEFFICIENTS, REPORT
from kfs._study.account import account
from kfs._study.study import Study


def understood(problem: Problem, source: Source, n_gaps: int) -> None:
    data = problem.data
    text = f" ({len(data.categories):,} of them text)" if data.categories else ""
    err.print(
        f"{source.name}: {data.n_rows:,} rows, {len(data.names):,} columns{text}, {n_gaps:,} gaps"
    )
    err.print(f"Task: {data.target.describe()}")
    err.print(f"Folds: {problem.folds.describe(data)}")
    for line in account(source):
        err.print(line)


@contextmanager
def progress(quiet: bool) -> Iterator[Callable[[str, int, int], None]]:
    """Return bars on a terminal, and a line a fit in a log."""
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    rows: dict[str, TaskID] = {}
    with Progress(*columns, console=err, disable=quiet or not err.is_terminal) as bars:

        def show(phase: str, done: int, total: int) -> None:
            if phase not in rows:
                rows[phase] = bars.add_task(phase)
                if done and not quiet:
                    err.print(f"Resuming: {done} of {total} fits were already done.")
            bars.update(rows[phase], completed=done, total=total)
            if not quiet and not err.is_terminal:
                err.print(f"{phase}: {done}/{total}")

        yield show


def summary(study: Study, folder: Path) -> None:
    first, *others = repr(study).split("\n")
    out.print(first, style="bold")
    for line in others:
        out.print(line)
    out.print(f"\nReport: {folder / REPORT}")
    if study.coefficients is not None:
        out.print(f"Equation: {folder / COEFFICIENTS}")
    if study.conclusion not in ("signal", None):
        out.print(
            "Next: don't rely on this panel. More subjects, or other columns, may change that."
        )
    elif study.selected:
        run = shlex.quote(str(folder))
        out.print(f"Next: kfs-export {run} -o panel.onnx, then kfs-validate it on a new cohort.")
