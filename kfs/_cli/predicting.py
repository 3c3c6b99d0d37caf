"""Go from a file to a table of predictions, a block at a time."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TextIO

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, printable
from kfs._core.prediction_intervals import prediction_interval
from kfs._deploy.predictor import Predictor
from kfs._deploy.session import Inputs, Outputs
from kfs._intake.columns import Column
from kfs._intake.formats.arrays import read_unflattened
from kfs._intake.new_rows import read_new_rows
from kfs._intake.options import ReadOptions
from kfs._intake.ranges import RangeWatch
from kfs._store.files import CsvWriter

MOST_OUTPUTS = 2_000_000  # at a time, since a model may rebuild thousands of columns


def write_predictions(
    file: TextIO,
    predictor: Predictor,
    data: Sequence[Path],
    options: ReadOptions,
    level: float | None,
    notes: list[str],
    warnings: list[str],
) -> int:
    """Return the number of rows."""
    card, text = predictor._card, io.StringIO()
    watch, writer, n_rows = RangeWatch(card), CsvWriter(text), 0

    these = f"The rows of {' and '.join(path.name for path in data)}"

    def flush() -> None:
        file.write(printable(text.getvalue()) if file.isatty() else text.getvalue())
        text.truncate(text.seek(0))

    for inputs, ids in _blocks(predictor, data, options, notes, warnings):
        n_unmeasured = watch.n_unmeasured
        outputs = predictor._session.run(inputs, watch, first_row=n_rows + 1)
        header, columns = _table(card, outputs)
        if level is not None:
            lower, upper = prediction_interval(card, outputs.prediction, level)
            header += [
                name.replace("prediction", end, 1) for end in ("lower", "upper") for name in header
            ]
            columns += _columns(lower) + _columns(upper)
        if watch.n_unmeasured > n_unmeasured:
            X = inputs["features"]
            rows = X if isinstance(X, np.ndarray) else X.toarray()
            is_empty = card.is_unmeasured(card.normalised(rows))
            columns = [np.ma.array(column, mask=is_empty) for column in columns]
        if ids is not None:
            header.insert(0, "id" if ids.name in header else ids.name)
            columns.insert(0, replace(ids, na=()).texts())
        if n_rows == 0:
            writer.write_header(header)
        writer.write_columns(columns)
        n_rows += len(columns[0])
        if not watch.has_blank_column:  # until then the file may yet be refused
            flush()
    watch.refuse_blank_columns(these)
    flush()
    if watch.n_unmeasured:
        warnings.append(
            f"{watch.n_unmeasured:,} of the {n_rows:,} rows have none of the panel's columns, so "
            "their predictions are left empty."
        )
    if card.cutoff is not None and card.positive is not None:
        positive = card.classes[card.positive]
        notes.append(f"The prediction is {positive!r} from a probability of {card.cutoff:.3g} up.")
    warnings += watch.warnings(these)
    return n_rows


def _blocks(
    predictor: Predictor,
    data: Sequence[Path],
    options: ReadOptions,
    notes: list[str],
    warnings: list[str],
) -> Iterator[tuple[Inputs, Column | None]]:
    """Return the model's inputs for some rows, and their ids."""
    session = predictor._session
    if not session.is_flat or (session.is_named and data[0].suffix.lower() == ".npz"):
        for flag in (
            item for item in fields(options) if getattr(options, item.name) != item.default
        ):
            raise InputError(f"--{flag.name} is for tables, and these are arrays. Leave it out.")
        if len(data) > 1:
            raise InputError("Only tables can be joined, and these are arrays. Name one file.")
        rows = read_unflattened(data[0], predictor.features if session.is_named else None)
        yield predictor._inputs(rows), None
        return
    texts = [name for name, given in session.inputs.items() if given.dtype.hasobject]
    for block in read_new_rows(data, options, session.card, notes, warnings, texts):
        if session.is_named:
            numbers = [name for name in session.inputs if name not in texts]
            X = block.X.toarray() if isinstance(block.X, sparse.csr_array) else block.X
            yield predictor._inputs(dict(zip(numbers, X.T, strict=True)) | block.texts), block.ids
        else:
            n_rows, step = block.X.shape[0], MOST_OUTPUTS // (len(session.card.targets) + 1) + 1
            for rows in np.split(np.arange(n_rows), range(step, n_rows, step)):
                yield {"features": block.X[rows]}, block.ids and block.ids.take(rows)


def _table(card: ModelCard, outputs: Outputs) -> tuple[list[str], list[np.ndarray]]:
    """Return a header and its columns."""
    prediction, probabilities = outputs
    if isinstance(prediction, dict):
        named = [
            (f"prediction_{name}" + f"_{index}" * (values.ndim > 1), column)
            for name, values in prediction.items()
            for index, column in enumerate(_columns(values))
        ]
        return [name for name, _ in named], [column for _, column in named]
    columns = _columns(prediction)
    # With a class for each step of a sequence, the probabilities don't fit a table.
    likely = [] if probabilities is None or probabilities.ndim > 2 else _columns(probabilities)
    header = card.prediction_header(len(columns), bool(likely))
    if card.horizons:
        likely += _columns(card.survival(prediction, card.horizons).astype(np.float32))
    return header, columns + likely


def _columns(values: np.ndarray) -> list[np.ndarray]:
    return list(values.reshape(len(values), np.prod(values.shape[1:], dtype=int)).T)
