"""kfs-predict: an exported model and a file in, predictions out."""

import csv
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from kfs._cli.reading import file_options, take_read_options
from kfs._cli.shell import Command, err, warn
from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._store.files import atomic_path, spreadsheet_safe

if TYPE_CHECKING:
    import numpy as np

    from kfs._deploy.predictor import Predictor
    from kfs._readers.new_rows import NewRows


@click.command(cls=Command)
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="CSV file to write. Without it, standard output.",
)
@file_options
@click.version_option(package_name="kfs")
def main(model: Path, data: Path, output: Path | None, **flags: Any) -> None:
    """Predict each row of DATA with MODEL, an ONNX file from kfs-export.

    DATA needs only the model's columns, in any order. The result is CSV: the id column if there
    is one, the prediction, then one probability a class.
    """
    from kfs._deploy.predictor import Predictor
    from kfs._readers.new_rows import read_new_rows

    output = None if output == Path("-") else output
    if output is not None:
        _check_output(output, model, data)
    predictor = Predictor(model)
    notes: list[str] = []
    warnings: list[str] = []
    blocks = read_new_rows(data, take_read_options(flags), predictor._card, notes, warnings)
    with _opened(output) as file:
        n_rows = _write(file, predictor, blocks)
    for note in notes:
        err.print(note)
    for message in warnings:
        warn(message)
    if output is not None:
        err.print(f"Wrote {n_rows:,} predictions to {output}.")


def _check_output(output: Path, model: Path, data: Path) -> None:
    if not output.parent.is_dir():
        raise InputError(f"There is no folder {output.parent} to write {output.name} in.")
    inputs = [model, *(data.rglob("*.parquet") if data.is_dir() else [data])]
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is an input, and would be overwritten. Choose another -o.")


@contextmanager
def _opened(output: Path | None) -> Iterator[TextIO]:
    if output is None:
        if hasattr(sys.stdout, "reconfigure"):  # the same bytes as -o, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
    elif output.exists() and not output.is_file():  # a pipe or /dev/null can't be replaced
        with output.open("w", encoding="utf-8", newline="") as file:
            yield file
    else:
        with (
            atomic_path(output.resolve()) as scratch,
            scratch.open("w", encoding="utf-8", newline="") as file,
        ):
            yield file


def _write(file: TextIO, predictor: "Predictor", blocks: Iterable["NewRows"]) -> int:
    writer = csv.writer(file, lineterminator="\n")
    n_rows = 0
    for block in blocks:
        prediction, probabilities = predictor._run(block.X, first_row=n_rows + 1)
        predicted = list(prediction.reshape(len(prediction), -1).T)
        ids = [] if block.ids is None else [replace(block.ids, na=()).texts()]
        if n_rows == 0:
            header = _header(predictor._card, len(predicted), probabilities is not None)
            if block.ids is not None:
                header.insert(0, "id" if block.ids.name in header else block.ids.name)
            writer.writerow(map(spreadsheet_safe, header))
        columns = [*ids, *predicted, *([] if probabilities is None else probabilities.T)]
        writer.writerows(zip(*map(_cells, columns), strict=True))
        n_rows += len(prediction)
    return n_rows


def _header(card: ModelCard, n_predicted: int, has_probabilities: bool) -> list[str]:
    targets = card.targets if len(card.targets) == n_predicted else range(n_predicted)
    header = ["prediction"] if n_predicted == 1 else [f"prediction_{name}" for name in targets]
    outcomes = card.classes or targets
    return header + [f"probability_{name}" for name in outcomes if has_probabilities]


def _cells(column: "np.ndarray") -> Iterable[str]:
    """Numbers with the fewest digits that give them back, and text that stays text."""
    return map(spreadsheet_safe, column) if column.dtype == object else map(str, column)
