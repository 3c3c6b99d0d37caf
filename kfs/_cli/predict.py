"""`kfs-predict` takes an exported model and a file, and writes predictions."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import click

from kfs._cli.reading import file_options, take_read_options
from kfs._cli.shell import Command, err, out, warn
from kfs._core.errors import InputError
from kfs._store import ownership


@click.command(cls=Command)
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path), nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="CSV file to write. Without it, standard output.",
)
@click.option("--overwrite", is_flag=True, help="Replace a file that isn't an unchanged output.")
@click.option(
    "--labels",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Second file that holds the model's covariates, joined by id.",
)
@click.option(
    "--interval",
    type=float,
    metavar="X",
    help="For numbers: add the ends of a prediction interval of this level, such as 0.9.",
)
@file_options
@click.version_option(package_name="kfs")
def main(
    model: Path,
    data: tuple[Path, ...],
    output: Path | None,
    overwrite: bool,
    interval: float | None,
    **flags: Any,
) -> None:
    """Predict each row of DATA with MODEL, an ONNX file from kfs-export.

    DATA needs only the model's columns, in any order. The result is CSV: the id column if there
    is one, the prediction, then one probability a class, or of survival at a few times.

    Without DATA, it says what the model claims, and which inputs it needs.
    """
    from kfs._cli.describing import describe
    from kfs._cli.predicting import write_predictions
    from kfs._deploy.predictor import Predictor

    options = take_read_options(flags)
    output = None if output == Path("-") else output
    if not data:
        if output is not None:
            raise InputError("-o is for predictions. Name the rows too: kfs-predict MODEL DATA.")
        out.print("\n".join(describe(model.name, Predictor(model)._card)))
        return
    if output is not None:
        parts = [part for path in data for part in (path.rglob("*") if path.is_dir() else [path])]
        # A folder may hold earlier predictions beside the files that are read.
        tables = (part for part in parts if part in data or part.suffix != ".csv")
        ownership.refuse_writing_inputs([output], [model, options.labels, *tables])
        ownership.refuse_replacing(output, ownership.TABLE, overwrite)
    predictor = Predictor(model)
    notes: list[str] = []
    warnings: list[str] = []
    with _opened(output) as file:
        n_rows = write_predictions(file, predictor, data, options, interval, notes, warnings)
    for note in notes:
        err.print(note)
    for message in warnings:
        warn(message)
    if output is not None:
        err.print(f"Wrote {n_rows:,} predictions to {output}.")


@contextmanager
def _opened(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        if hasattr(sys.stdout, "reconfigure"):  # the same bytes as -o, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    with (
        ownership.output_file(output, ownership.TABLE) as raw,
        io.TextIOWrapper(raw, encoding="utf-8", newline="") as file,
    ):
        yield file
