"""Tell the columns that restate the target from measurements that predict it well."""

from collections.abc import Iterator

import numpy as np

from kfs._checks.profiles import affordable_rows, open_columns, read_columns, wide_sample
from kfs._checks.restated.classes import restating_classes
from kfs._checks.restated.cuts import is_cut_from, may_be_cut
from kfs._checks.restated.numbers import restating_numbers
from kfs._checks.restated.sample import FEW_VALUES, FEWEST_ROWS, Suspects
from kfs._core.dataset import Annotation, Dataset
from kfs._core.matrix import sample_rows

MOST_ROWS, ROWS_FOR_A_CUT = 1000, 5000


def restating_columns(data: Dataset) -> dict[int, str]:
    """Say why each such column is no measurement. Nothing, if that would leave no column."""
    if data.n_rows < FEWEST_ROWS or not data.target.values.size:
        return {}
    rows = _rows_of_each_class(data)
    columns, x = wide_sample(data.X, rows, open_columns(data, data.counted))
    names = [data.names[column] for column in columns]
    sample = Suspects(x, names, data.categories)
    found = _cut_columns(data, rows, columns, sample) | _restating(data, rows, sample)
    if len(found) == len(open_columns(data)):
        return {}
    return {int(columns[at]): why for at, why in sorted(found.items())}


def restates(data: Dataset, name: str, column: Annotation) -> bool:
    """Tell whether a column beside the table restates the target, or classes were cut from it."""
    rows = _rows_of_each_class(data)
    x, is_text = column.values[rows], column.kind == "category"
    if _restating(data, rows, Suspects(x[:, None], [name], {name: ()} if is_text else {})):
        return True
    rows = sample_rows(data.n_rows, ROWS_FOR_A_CUT, np.random.default_rng(0))
    values = column.values[rows]
    return not is_text and any(is_cut_from(y, values) for _, y in _classes(data, rows))


def _cut_columns(
    data: Dataset, rows: np.ndarray, columns: np.ndarray, sample: Suspects
) -> dict[int, str]:
    """Find the numbers that a target's classes were cut from, by their places in the sample."""
    fair, found = sample_rows(data.n_rows, ROWS_FOR_A_CUT, np.random.default_rng(0)), {}
    for (name, y), (_, fair_y) in zip(_classes(data, rows), _classes(data, fair), strict=True):
        is_number = ~sample.is_text & (sample.n_values > len(np.unique(y)))
        suspects = np.flatnonzero(is_number & may_be_cut(sample.x, y))
        values = read_columns(data.X, fair, columns[suspects])
        for at, x in zip(suspects.tolist(), values.T, strict=True):
            if not sample.is_one_of_many(at, name) and is_cut_from(fair_y, x):
                found[at] = f"is the number that {name!r} was cut from"
    return found


def _classes(data: Dataset, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each target that has a few values and no gaps, with those of these rows."""
    every = data.target.values.reshape(data.n_rows, -1)
    for name, y in zip(data.target.names, every.T, strict=False):
        if not np.isnan(y).any() and 1 < len(np.unique(y)) <= FEW_VALUES:
            yield name, y[rows]


def _restating(data: Dataset, rows: np.ndarray, sample: Suspects) -> dict[int, str]:
    found: dict[int, str] = {}
    values = data.target.values[rows].reshape(len(rows), -1).astype(float)
    for name, y in zip(data.target.names, values.T, strict=False):
        x, y = sample.x[~np.isnan(y)], y[~np.isnan(y)]
        distinct, codes = np.unique(y, return_inverse=True)
        if not data.target.classes and len(distinct) > FEW_VALUES // 2:
            found = dict(restating_numbers(sample, x, y, name)) | found
        if len(distinct) > 1 and (data.target.classes or len(distinct) <= FEW_VALUES):
            found = dict(restating_classes(sample, x, codes, name)) | found
    return found


def _rows_of_each_class(data: Dataset) -> np.ndarray:
    rng, every = np.random.default_rng(0), np.arange(data.n_rows)
    most = affordable_rows(data, 200, MOST_ROWS)
    if data.n_rows <= most:
        return every
    strata = data.target.strata(every)
    classes = [every[strata == stratum] for stratum in np.unique(strata)]
    each = max(most // len(classes), 5)
    return np.sort(np.concatenate([rows[sample_rows(len(rows), each, rng)] for rows in classes]))
