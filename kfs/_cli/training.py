"""A whole `kfs-train`: read, check, cross-validate, and write the run folder."""

import platform
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from kfs._checks.confounders import confounder_warnings, depth_warnings
from kfs._checks.suspicions import result_warnings, suspicions
from kfs._cli import display
from kfs._cli.flags import Flags
from kfs._cli.planning import identify, make_settings, with_positive
from kfs._cli.shell import load_tensorflow, warn
from kfs._core.counts import as_counts
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.result import Result
from kfs._core.run import Run
from kfs._core.targets import Reconstruction
from kfs._readers.cohort import Cohort
from kfs._readers.load import Loaded, load_cohort, load_dataset, load_example
from kfs._readers.options import ReadOptions
from kfs._store import checkpoints, ownership, run_folder
from kfs._store.files import atomic_path
from kfs._validation import stability
from kfs._validation.cards import result_cards
from kfs._validation.compare import ALPHA_GRID, compare
from kfs._validation.discoveries import HALVES, run_at_level
from kfs._validation.evidence import weigh, with_cohort
from kfs._validation.folds import Folds
from kfs._validation.methods import check_method
from kfs._validation.runner import Runner, Workers, joblib_workers
from kfs._validation.search import Search


def train(flags: Flags, reading: ReadOptions) -> None:
    options = replace(reading, task=Reconstruction.task) if flags.unsupervised else reading
    loaded = load_dataset(flags.data, options) if flags.data else load_example(options)
    loaded = with_positive(loaded, flags.positive)
    source = flags.data.name if flags.data else str(flags.example)
    cohort = load_cohort(flags.test, options, loaded, flags.test_labels) if flags.test else None
    folds = Folds(flags.cv, shuffle=not flags.no_shuffle, seed=flags.seed)
    folds.check(loaded.dataset)
    identity = identify(flags, reading, loaded.dataset, cohort)
    if flags.counts:
        loaded, cohort = _as_counts(loaded, cohort)
    data, settings = loaded.dataset, make_settings(flags, loaded)
    check_method(data, settings)
    folder = flags.output or Path("runs", f"{Path(source).stem}-{checkpoints.digest(identity)[:6]}")
    tables = (flags.data, reading.labels, flags.test, flags.test_labels)
    ownership.refuse_writing_inputs(
        ownership.run_files(folder), (*tables, flags.feature_groups, flags.costs)
    )
    is_finished = (folder / ownership.RESULT).exists() and not flags.overwrite
    if is_finished and (earlier := checkpoints.other_version(folder, identity)):
        warn(f"kfs {earlier} finished this run, so it is left as it is. --overwrite trains again.")
        display.stored_summary(run_folder.read_record(folder)[0], folder)
        return

    warnings = loaded.warnings + suspicions(data, loaded.ids)
    warnings += confounder_warnings(data, loaded.unused) + depth_warnings(data, settings.covariates)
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
        result, evidence = weigh(data, settings, result)
        card, *other_cards = result_cards(data, settings, result, loaded.reader)
        if cohort and card.features:
            cohort.require(data.names[column] for column in result.panel.model.columns)
            result = with_cohort(result, settings.metric, card, data, cohort)
        elif cohort:
            unscored = f"No column was selected, so there is no model to score on {cohort.source}."
            result = replace(result, warnings=(*result.warnings, unscored))
        for warning in result.warnings:
            warn(warning)
        run = Run(
            data,
            settings,
            result,
            evidence,
            card,
            other_cards,
            source=source,
            command=shlex.join(["kfs-train", *sys.argv[1:]]),
            folds=folds.describe(data),
            versions=_versions(),
            notes=loaded.notes,
            warnings=[*warnings, *result.warnings],
            set_aside=loaded.set_aside,
            ids=loaded.ids,
        )
        _write(folder, run, loaded.image_shape)
    display.summary(run, folder)


def _as_counts(loaded: Loaded, cohort: Cohort | None) -> tuple[Loaded, Cohort | None]:
    covariates = loaded.covariates
    if cohort and cohort.absent:
        raise InputError(
            f"Under --counts a row's total needs every column, and {cohort.source} lacks "
            f"{listing(cohort.absent)}. Add them, or export the model and use kfs-predict."
        )
    loaded = replace(loaded, dataset=as_counts(loaded.dataset, covariates))
    if isinstance(loaded.dataset.target, Reconstruction):
        loaded.notes.append("The model takes counts, and rebuilds log counts per million.")
    return loaded, cohort and as_counts(cohort, covariates)


def _search(search: Search, flags: Flags) -> Result:
    if flags.compare:
        result = compare(search, flags.alpha or ALPHA_GRID)
    elif flags.fdr:
        result = run_at_level(search, flags.fdr, flags.stability or HALVES)
    else:
        result = search.run(
            [0.0] if flags.penalty == "none" and flags.fixed_strength else flags.alpha
        )
    result = replace(
        result, warnings=(*result_warnings(search.data, search.settings, result), *result.warnings)
    )
    if flags.stability and result.panel.size:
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

    if run.card.features:
        with atomic_path(folder / ownership.MODEL) as scratch:
            to_keras(run.result.panel.model, is_count=run.card.is_count).save(scratch)
    run_folder.write_run(folder, run, render(run, image_shape))


def _versions() -> dict[str, str]:
    packages = ("kfs", "tensorflow", "keras", "scikit-learn", "numpy")
    return {name: version(name) for name in packages} | {"python": platform.python_version()}
