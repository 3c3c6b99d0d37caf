"""`kfs-validate`: a frozen model and a labelled cohort in, scores and a report out."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from kfs._cli.reading import take_read_options, validation_options
from kfs._cli.shell import Command, out, warn
from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.targets import Classification, Regression
from kfs._readers.options import ReadOptions
from kfs._store import ownership

_PATH = click.Path(path_type=Path)


@click.command(cls=Command, no_args_is_help=True)
@click.argument("model", type=_PATH)
@click.argument("data", type=_PATH)
@click.option(
    "-o",
    "--output",
    type=_PATH,
    metavar="FOLDER",
    help="Where the results go. By default, validations/MODEL-on-DATA.",
)
@click.option(
    "--by",
    metavar="COL",
    multiple=True,
    help="Also give the scores for each value of this column, such as site or sex. Repeatable.",
)
@click.option(
    "--prevalence",
    type=float,
    metavar="X",
    help="Share of the positive class where the test will be used, for the predictive values.",
)
@validation_options
@click.version_option(package_name="kfs")
def main(
    model: Path,
    data: Path,
    output: Path | None,
    by: tuple[str, ...],
    prevalence: float | None,
    **flags: Any,
) -> None:
    """Score MODEL, an ONNX file or a run folder, on the labelled rows of DATA.

    \b
    kfs-validate panel.onnx cohort.csv -o validation
    kfs-validate runs/panel cohort.csv --group patient --by site --prevalence 0.02

    Nothing is trained. The model knows its columns and its target's name.
    """
    from kfs._readers.cohort import load_labelled
    from kfs._study.validation import check_prevalence, validate_cohort
    from kfs._study.validation_model import frozen
    from kfs._study.validation_rows import scorable

    options = take_read_options(flags)
    folder = output or Path("validations", f"{model.resolve().stem}-on-{data.resolve().stem}")
    ownership.refuse_writing_inputs(ownership.run_files(folder), [model, data, options.labels])
    ownership.refuse_foreign_files_of_validation(folder)
    opened = frozen(model)
    check_prevalence(prevalence, opened.card)
    cohort = load_labelled(data, options, _with_target(opened.card, options), by)
    found = validate_cohort(opened, scorable(cohort), prevalence)
    for note in found.evidence.notes:
        out.print(note, style="dim")
    for message in found.evidence.warnings:
        warn(message)
    found.save(folder)
    out.print(f"{found!r}\n\nThe report is {folder / ownership.REPORT}.")


def _with_target(card: ModelCard, options: ReadOptions) -> ModelCard:
    """A user's own Keras model doesn't know what it predicts."""
    if card.task is not None:
        return card
    if not options.target:
        raise InputError("This model doesn't know its target. Name the column with --target.")
    task = Classification.task if card.classes else Regression.task
    return replace(card, task=task, targets=",".join(options.target).split(","))
