"""Find what predicts the target from beside the columns, such as a batch or an age."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kfs._checks.depth import depth
from kfs._checks.names import names_designs
from kfs._checks.profiles import read_columns
from kfs._checks.restated import restates
from kfs._core.dataset import Annotation, Dataset
from kfs._core.matrix import sample_rows
from kfs._core.targets import Survival
from kfs._evidence.association import association
from kfs._evidence.beyond import p_beyond

TOTALS = "the rows' totals"
LEVEL = 0.01  # shared among the columns that are tested
LEAST_EXPLAINED = 0.02  # of the target's variance
FEWEST_KNOWN = 10  # rows
# A number is a bent line. It has to be as supple as a network, or a finer copy would add to it.
FEW_KNOTS, ROWS_A_KNOT, MOST_KNOTS = 6, 30, 50
MOST_CONFOUNDERS, MOST_LEVELS, MOST_ROWS = 5, 50, 20_000


class Confounding(NamedTuple):
    outputs: list[np.ndarray]  # of the confounders alone, for each fold's test rows
    p_value: float  # of the claim that the panel knows nothing more
    adds: bool


def find_confounders(data: Dataset, covariates: Collection[int] = ()) -> dict[str, np.ndarray]:
    """Return inputs for each row, by name, the strongest first. No held-out score depends
    on this.
    """
    if not data.target.values.size:
        return {}
    rows = sample_rows(data.n_rows, 5000, np.random.default_rng(0))
    y = data.target.as_numbers(data.target.encode(rows).y)
    n_subjects = None if data.groups is None else len(np.unique(data.groups[rows]))
    ignored = ("id",) if data.time is None else ("id", "date")  # the split deals with those
    candidates = {name: each for name, each in data.annotations.items() if each.kind not in ignored}
    if (totals := depth(data, covariates)) is not None:
        candidates[TOTALS] = Annotation("number", np.log1p(totals))
    found = []
    for name, column in candidates.items():
        # Who has a value at all often follows from the diagnosis, so gaps are left out.
        is_known = ~np.isnan(column.values[rows])
        if is_known.sum() < FEWEST_KNOWN:
            continue
        x = _inputs(column, rows[is_known], FEW_KNOTS)
        test = association(x, y[is_known], n_subjects=n_subjects and min(n_subjects, len(x)))
        level = 0.05 if name == TOTALS else LEVEL / len(candidates)
        if test.p_value > level or test.explained < LEAST_EXPLAINED:
            continue
        # A batch that holds one class is the worst confounder, and no restatement.
        is_design = name == TOTALS or column.kind == "date" or names_designs(name)
        if is_design or not (restates(data, name, column) or _is_of_cases(data, column)):
            found.append((not is_design, -test.explained, name))
    every = np.arange(data.n_rows)
    return {name: _inputs(candidates[name], every) for *_, name in sorted(found)[:MOST_CONFOUNDERS]}


def _is_of_cases(data: Dataset, column: Annotation) -> bool:
    """Tell whether a class has one value throughout, as controls have for a stage or a
    treatment.
    """
    strata, is_known = data.target.strata(np.arange(data.n_rows)), ~np.isnan(column.values)
    by_class = (column.values[is_known & (strata == each)] for each in np.unique(strata))
    return bool(data.target.classes) and any(len(np.unique(values)) < 2 for values in by_class)


def confounder_outputs(
    data: Dataset,
    confounders: Mapping[str, np.ndarray],
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
    panel_outputs: Sequence[np.ndarray],
    covariates: Collection[int] = (),
) -> Confounding:
    """Return the baseline on the confounders, and whether the panel's held-out outputs add
    to it.
    """
    x = np.hstack([*confounders.values(), *_covariate_inputs(data, covariates)])
    outputs = [_baseline(data, x, train, test) for train, test in splits]
    every, sizes = np.concatenate([test for _, test in splits]), [len(test) for _, test in splits]
    kept = sample_rows(len(every), MOST_ROWS, np.random.default_rng(0))
    rows, folds = every[kept], np.eye(len(splits))[np.repeat(np.arange(len(splits)), sizes)[kept]]
    known = np.c_[folds, x[rows], _baseline(data, x, rows, rows)]
    p_value = p_beyond(data, rows, np.concatenate(panel_outputs)[kept], known)
    return Confounding(outputs, p_value, p_value < 0.05)


def _baseline(data: Dataset, x: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Return a linear model's outputs, in the form of the target's head."""
    from sklearn.linear_model import LogisticRegression, Ridge

    train, target = train[sample_rows(len(train), MOST_ROWS, np.random.default_rng(0))], data.target
    values = target.values[train]

    def chances(rows: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
        found, seen = np.zeros((len(test), n_classes)), np.unique(classes)
        if len(seen) < 2:
            found[:, seen] = 1
        else:
            model = LogisticRegression(C=10, solver="newton-cg", tol=1e-3)
            found[:, seen] = model.fit(x[rows], classes).predict_proba(x[test])
        return found

    if target.activation == "softmax":
        return chances(train, values, target.n_outputs)
    if isinstance(target, Survival):
        values = target.as_numbers(target.encode(train).y)
    columns = []
    for y in values.astype(float).T:
        rows, y = train[~np.isnan(y)], y[~np.isnan(y)]
        if target.activation == "sigmoid":
            columns.append(chances(rows, y.astype(int), 2)[:, 1])
        else:
            columns.append(Ridge(0.5).fit(x[rows], y).predict(x[test]))
    return np.column_stack(columns)


def _covariate_inputs(data: Dataset, covariates: Collection[int]) -> list[np.ndarray]:
    columns, rows = np.array(sorted(covariates), int), np.arange(data.n_rows)
    return [
        _inputs(
            Annotation("category" if data.names[column] in data.categories else "number", x), rows
        )
        for column, x in zip(columns, read_columns(data.X, rows, columns).T, strict=True)
    ]


def _inputs(column: Annotation, rows: np.ndarray, most_knots: int = MOST_KNOTS) -> np.ndarray:
    """Return indicators of the levels, or a linear spline. Neither learns from the target."""
    values = column.values[rows]
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    most = len(rows) // 8 if column.kind == "date" else 10  # a batch may be a day, or numbered
    if column.kind == "category" or len(counts) <= min(most, MOST_LEVELS):
        common = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, len(rows) // 3)]
        return (codes[:, None] == common).astype(float)
    is_gap, n_knots = np.isnan(values), np.clip(len(rows) // ROWS_A_KNOT, 4, most_knots)
    knots = np.unique(np.quantile(values[~is_gap], np.linspace(0, 1, n_knots)))
    x = np.where(is_gap, np.median(knots), values)
    ramps = (x[:, None] - knots[:-1]) / np.diff(knots)
    return np.c_[ramps.clip(0, 1) - 0.5, is_gap]
