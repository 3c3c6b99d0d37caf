"""Run a whole `kfs-train`: read the files, conduct the study, and print."""

import shlex
import sys
from dataclasses import replace
from pathlib import Path

from kfs._cli import display
from kfs._cli.flags import Flags
from kfs._cli.planning import choices, make_problem
from kfs._cli.shell import load_tensorflow, warn
from kfs._core.run import Source
from kfs._core.spelling import COMMAND
from kfs._core.targets import KINDS, Reconstruction
from kfs._crossval.folds import FEWEST_IN_CLASS
from kfs._intake.load import Loaded, load_cohort, load_dataset, load_example
from kfs._intake.options import ReadOptions
from kfs._store import checkpoints, ownership
from kfs._study.conduct import Execution, Extras, conduct, described, source_of
from kfs._study.identity import identify
from kfs._study.outside import checked_cohort
from kfs._study.study import Study


def train(flags: Flags, reading: ReadOptions) -> None:
    if flags.output:
        _refuse_folder(flags.output, flags, reading)
    options = replace(
        reading, task=_task(flags, reading), allowed=flags.allow, fewest_in_class=FEWEST_IN_CLASS
    )
    loaded = load_dataset(flags.data, options) if flags.data else load_example(options)
    cohort = load_cohort(flags.test, options, loaded, flags.test_labels) if flags.test else None
    problem = make_problem(flags, loaded)
    source = described(problem, _source(flags, loaded))
    identity = identify(problem, choices(flags, reading), cohort)
    first = flags.data[0] if flags.data else Path(source.name)
    name = f"{first.stem}-{checkpoints.digest(identity)[:6]}"
    folder = flags.output or Path("runs", name)
    _refuse_folder(folder, flags, reading)
    is_finished = (folder / ownership.RESULT).exists() and not flags.overwrite
    if is_finished and (earlier := checkpoints.other_version(folder, identity)):
        warn(f"kfs {earlier} finished this run, so it is left as it is. --overwrite trains again.")
        display.summary(Study.load(folder), folder)
        return

    test = checked_cohort(cohort, problem) if cohort else None
    extras = Extras(flags.alpha, flags.compare, flags.stability, test)
    if not flags.quiet:
        display.understood(problem, source, loaded.n_gaps)
    for warning in source.warnings:
        warn(warning)
    with display.progress(flags.quiet) as progress:
        execution = Execution(
            identity,
            folder,
            flags.overwrite,
            flags.jobs,
            flags.scheduler,
            progress,
            warn,
            load_tensorflow,
        )
        study = conduct(problem, source, extras, execution)
    display.summary(study, folder)


def _refuse_folder(folder: Path, flags: Flags, reading: ReadOptions) -> None:
    tables = (*flags.data, reading.labels, *flags.test, flags.test_labels)
    inputs = (*tables, flags.feature_groups, flags.costs)
    ownership.refuse_writing_inputs(ownership.run_files(folder), inputs)
    # Whether a run without digests may go is decided once it is known to be another run.
    ownership.refuse_foreign_files(folder, overwrite=True)


def _source(flags: Flags, loaded: Loaded) -> Source:
    notes = list(loaded.notes)
    if flags.counts and flags.unsupervised:
        notes.append("The model takes counts, and rebuilds log counts per million.")
    name = " and ".join(path.name for path in flags.data) or str(flags.example)
    command = shlex.join(["kfs-train", *sys.argv[1:]])
    return source_of(replace(loaded, notes=notes), name, command, COMMAND)


def _task(flags: Flags, reading: ReadOptions) -> str | None:
    """A family belongs to one task, so it spares the guess."""
    if flags.unsupervised:
        return Reconstruction.task
    implied = (kind.task for kind in KINDS.values() if flags.family in kind.families)
    return reading.task or (None if reading.event else next(implied, None))
