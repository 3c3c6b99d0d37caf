"""A whole `kfs-train`: read, check, cross-validate, and write the run folder."""

import platform
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from kfs._cli import display
from kfs._cli.flags import Flags
from kfs._cli.planning import identify, make_settings
from kfs._cli.shell import load_tensorflow, warn
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.result import Result
from kfs._core.run import Run
from kfs._core.targets import Classification
from kfs._readers.load import load_cohort, load_dataset, load_example
from kfs._readers.options import ReadOptions
from kfs._store import checkpoints, ownership, run_folder
from kfs._store.files import atomic_path
from kfs._validation import stability
from kfs._validation.compare import ALPHA_GRID, compare
from kfs._validation.folds import Folds
from kfs._validation.methods import check_method
from kfs._validation.metrics import cohort_scores
from kfs._validation.runner import Runner, Workers, joblib_workers
from kfs._validation.search import Search
from kfs._validation.suspicions import result_warnings, suspicions


def train(flags: Flags, reading: ReadOptions) -> None:
    if flags.data is None and reading != ReadOptions():
        raise InputError("--example brings its own target. Leave out the flags that read a file.")
    loaded = load_dataset(flags.data, reading) if flags.data else load_example(str(flags.example))
    if isinstance(target := loaded.dataset.target, Classification) and target.n_outputs == 2:
        target = replace(target, positive=target.likely_positive)
        loaded = replace(loaded, dataset=replace(loaded.dataset, target=target))
        loaded.notes.append(
            f"The positive class is {listing([target.classes[target.likely_positive]])}."
        )
    data, source = loaded.dataset, flags.data.name if flags.data else str(flags.example)
    cohort = load_cohort(flags.test, reading, loaded, flags.test_labels) if flags.test else None
    folds = Folds(flags.cv, shuffle=not flags.no_shuffle, seed=flags.seed)
    folds.check(data)
    settings = make_settings(flags, loaded)
    check_method(data, settings)
    identity = identify(flags, reading, data, cohort)
    folder = flags.output or Path("runs", f"{Path(source).stem}-{checkpoints.digest(identity)[:6]}")
    tables = (flags.data, reading.labels, flags.test, flags.test_labels)
    ownership.refuse_writing_inputs(
        ownership.run_files(folder), (*tables, flags.feature_groups, flags.costs)
    )
    is_finished = (folder / ownership.RESULT).exists() and not flags.overwrite
    if is_finished and (earlier := checkpoints.other_version(folder, identity)):
        warn(f"kfs {earlier} finished this run, so it is left as it is. --overwrite trains again.")
        display.stored_summary(run_folder.read_result(folder)[0], folder)
        return

    warnings = loaded.warnings + suspicions(data, loaded.ids)
    if not flags.quiet:
        display.understood(source, loaded, folds)
    for warning in warnings:
        warn(warning)
    with (
        _workers(flags, data) as workers,
        checkpoints.claim(folder, identity, flags.overwrite, warn) as store,
    ):
        load_tensorflow()
        with display.progress(flags.quiet) as progress:
            result = _search(Search(data, settings, folds, Runner(workers, store, progress)), flags)
        if cohort:
            scores = cohort_scores(settings.metric, result.panel.model, cohort)
            result = replace(result, test_scores=scores)
        for warning in result.warnings:
            warn(warning)
        run = Run(
            data,
            settings,
            result,
            source=source,
            command=shlex.join(["kfs-train", *sys.argv[1:]]),
            folds=folds.describe(data),
            versions=_versions(),
            notes=loaded.notes,
            warnings=[*warnings, *result.warnings],
            set_aside=loaded.set_aside,
            reader=loaded.reader,
        )
        _write(folder, run, loaded.image_shape)
    display.summary(run, folder)


def _search(search: Search, flags: Flags) -> Result:
    if flags.compare:
        result = compare(search, flags.alpha or ALPHA_GRID)
    else:
        result = search.run(
            [0.0] if flags.penalty == "none" and flags.fixed_strength else flags.alpha
        )
    result = replace(
        result, warnings=(*result_warnings(search.data, search.settings, result), *result.warnings)
    )
    if flags.stability:
        result = replace(result, stability=stability.assess(search, result, flags.stability))
    return result


@contextmanager
def _workers(flags: Flags, data: Dataset) -> Iterator[Workers]:
    if flags.scheduler is None:
        with joblib_workers(data, flags.jobs) as workers:
            yield workers
        return
    try:
        from kfs._validation import cluster
    except ImportError:
        raise InputError("--scheduler needs Dask. Install kfs with its cluster extra.") from None
    with cluster.connect(flags.scheduler) as client:
        if not client.nthreads():
            warn(f"No worker has joined {flags.scheduler} yet. The run waits for one.")
        with cluster.dask_workers(client, data) as workers:
            yield workers


def _write(folder: Path, run: Run, image_shape: tuple[int, int] | None) -> None:
    from kfs._network.keras_model import to_keras
    from kfs._report import render

    with atomic_path(folder / ownership.MODEL) as scratch:
        to_keras(run.result.panel.model).save(scratch)
    run_folder.write_run(folder, run, render(run, image_shape))


def _versions() -> dict[str, str]:
    packages = ("kfs", "tensorflow", "keras", "scikit-learn", "numpy")
    return {name: version(name) for name in packages} | {"python": platform.python_version()}
