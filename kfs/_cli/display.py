"""What `kfs-train` prints: what it understood, its progress, and the result."""

import shlex
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from rich.table import Table

from kfs._cli.shell import err, out
from kfs._core.errors import listing
from kfs._core.result import Arm, Score, Stability
from kfs._core.run import Run
from kfs._core.verdict import remarks, verdict
from kfs._readers.load import Loaded
from kfs._store.ownership import FEATURES, REPORT
from kfs._validation.folds import Folds

MOST_NAMES = 30


def understood(source: str, loaded: Loaded, folds: Folds) -> None:
    data = loaded.dataset
    text = f" ({len(data.categories):,} of them text)" if data.categories else ""
    err.print(
        f"{source}: {data.n_rows:,} rows, {len(data.names):,} columns{text}, {loaded.n_gaps:,} gaps"
    )
    err.print(f"Task: {data.target.describe()}")
    err.print(f"Folds: {folds.describe(data)}")
    for reason in dict.fromkeys(loaded.set_aside.values()):
        names = [name for name, why in loaded.set_aside.items() if why == reason]
        err.print(f"Set aside: {listing(names)} ({reason})")
    for note in loaded.notes:
        err.print(f"Note: {note}")


@contextmanager
def progress(quiet: bool) -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal, and a line a fit in a log."""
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


def summary(run: Run, folder: Path) -> None:
    result, names = run.result, run.ranked_names(run.result.panel)
    first, *others = verdict(run)
    out.print(first, style="bold")
    for sentence in others:
        out.print(sentence)
    if names:
        out.print(f"\n{_heading(run, len(names))}, most important first:")
        _print_names(names)
    if text := [name for name in names if name in run.data.categories]:
        out.print(f"Read as categories: {listing(text)}.")
    out.print()
    _print_scores(run)
    out.print()
    for remark in remarks(run):
        out.print(remark)
    if result.test_scores:
        scores = (f"{name} {score.with_interval()}" for name, score in result.test_scores.items())
        out.print(f"Test cohort: {', '.join(scores)}")
    if result.comparison:
        out.print(_comparison(result.comparison, result.score.metric))
    if result.stability:
        _print_stability(result.stability, run.data.names)
    _print_next_steps(folder, bool(run.card.features))


def _heading(run: Run, n_selected: int) -> str:
    panel, alpha = run.result.panel, run.result.alpha
    heading = f"Selected {n_selected:,} of {run.n_candidates:,} columns"
    if panel.size != n_selected:
        heading += f" in {panel.size:,} groups"
    if run.settings.feature_groups.costs is not None:
        heading += f", costing {panel.cost:g}"
    if run.settings.fdr:
        heading += f" at a false discovery rate of {run.settings.fdr:g}"
    return heading if alpha is None else f"{heading} at alpha {alpha:g}"


def _print_scores(run: Run) -> None:
    """The panel's scores, then the baselines under the one that they are compared in."""
    evidence, rows = run.evidence, [("Held-out score", "(95% interval)", "")]
    for score in run.shown_scores:
        beside = f"{run.baseline_name}: {run.result.baseline.mean:.3f}"
        is_compared = score is run.result.score and not run.is_unsupervised
        rows.append((score.metric, score.with_interval(), beside * is_compared))
    rows.append((f"Baseline's {evidence.metric}", "", "the panel's lead"))
    for name, baseline in evidence.baselines.items():
        lead = baseline.differences[evidence.metric].with_interval("+")
        rows.append((name, baseline.scores[evidence.metric].with_interval(), lead))
    widths = [max(len(row[place]) for row in rows) + 3 for place in (0, 1)]
    for name, value, beside in rows:
        is_heading = name.startswith(("Held-out", "Baseline's"))
        label = name if is_heading else f"  {name}"
        line = f"{label:{widths[0] + 1}}{value:{widths[1]}}{beside}".rstrip()
        out.print(line, style="dim" if is_heading else None)


def stored_summary(record: dict[str, Any], folder: Path) -> None:
    out.print(f"Selected {len(record['selected']):,} of {record['n_features']:,} columns:")
    _print_names(record["selected"])
    folds = (np.nan if fold is None else fold for fold in record["score"]["folds"])
    out.print(f"{record['score']['metric']} {Score.of('', folds)}")
    _print_next_steps(folder, bool(record["model"]["features"]))


def _print_next_steps(folder: Path, has_model: bool) -> None:
    out.print(f"Report: {folder / REPORT}")
    if has_model:
        out.print(f"Next: kfs-export {shlex.quote(str(folder))} -o panel.onnx")


def _print_names(names: Iterable[str]) -> None:
    names = list(names)
    more = f" and {len(names) - MOST_NAMES:,} more in {FEATURES}" if len(names) > MOST_NAMES else ""
    lines = [""]
    for name in names[:MOST_NAMES]:  # textwrap would break a name at its spaces
        if lines[-1] and len(lines[-1]) + len(name) > 76:
            lines.append("")
        lines[-1] += f"{name}, "
    out.print(textwrap.indent("\n".join(line.rstrip() for line in lines)[:-1] + more, "  "))


def _print_stability(stability: Stability, names: tuple[str, ...]) -> None:
    out.print(
        f"Stability index {stability.index:.2f}. {len(stability.stable)} columns reach the cut-off "
        f"of {stability.cutoff:.0%} of {stability.n_resamples} resamples."
    )
    if len(stability.stable):
        _print_names(f"{names[j]} ({stability.frequencies[j]:.0%})" for j in stability.stable)


def _comparison(arms: dict[str, Arm], metric: str) -> Table:
    headings = ("arm", "alpha", metric, "sparse rate", "pruned", "t (p)", "corrected")
    table = Table(*headings, box=None, pad_edge=False, collapse_padding=True)
    for name, arm in arms.items():
        tests = (arm.test(), arm.test("_corrected"))
        pruned = f"{arm.sparse_score.mean:.3f}"
        table.add_row(
            name, f"{arm.alpha:g}", str(arm.score), f"{arm.sparse_rate:.1%}", pruned, *tests
        )
    return table
