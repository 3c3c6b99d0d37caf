"""`kfs-validate` scores a frozen model on a labelled cohort, and writes a report."""

from pathlib import Path
from typing import Any

import click

from kfs._cli.reading import take_read_options, validation_options
from kfs._cli.shell import Command, out, warn
from kfs._store import ownership

_PATH = click.Path(path_type=Path)


@click.command(cls=Command, no_args_is_help=True)
@click.argument("model", type=_PATH)
@click.argument("data", type=_PATH, nargs=-1, required=True)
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
    data: tuple[Path, ...],
    output: Path | None,
    by: tuple[str, ...],
    prevalence: float | None,
    **flags: Any,
) -> None:
    """Score MODEL, an ONNX file or a run folder, on the labelled rows of DATA.

    \b
    kfs-validate panel.onnx cohort.csv -o validation
    kfs-validate runs/panel cohort.csv --group patient --by site --prevalence 0.02

    Nothing is trained. The model knows its columns and its target's name. If DATA lacks the
    target, the inputs are only compared with those of training.
    """
    from kfs._study.validation import validate_cohort
    from kfs._study.validation_model import frozen

    options = take_read_options(flags)
    folder = output or Path("validations", f"{model.resolve().stem}-on-{data[0].resolve().stem}")
    ownership.refuse_writing_inputs(ownership.run_files(folder), [model, *data, options.labels])
    ownership.refuse_foreign_files_of_validation(folder)
    found = validate_cohort(frozen(model), data, options, by, prevalence)
    record = found.to_dict()
    for note in record["notes"]:
        out.print(note, style="dim")
    for message in record["warnings"]:
        warn(message)
    found.save(folder)
    out.print(f"{found!r}\n\nThe report is {folder / ownership.REPORT}.")
