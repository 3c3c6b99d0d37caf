"""What predicts the target from beside the columns: a batch, an age, the depth of sequencing."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from kfs._checks.depth import depth
from kfs._checks.names import names_batches
from kfs._checks.old_confounders import confounder_warnings, depth_warnings  # noqa: F401
from kfs._checks.profiles import ranks, read_columns
from kfs._checks.restated import restates
from kfs._core.dataset import Annotation, Dataset
from kfs._core.matrix import sample_rows
from kfs._core.targets import Survival
from kfs._evidence.association import association

TOTALS = "the rows' totals"
LEVEL = 0.01  # shared among the columns that are tested
LEAST_EXPLAINED = 0.02  # of the target's variance
MOST_CONFOUNDERS, MOST_LEVELS, MOST_ROWS = 5, 50, 20_000


class Confounding(NamedTuple):
    outputs: list[np.ndarray]  # of the confounders alone, for each fold's test rows
    p_value: float  # of the claim that the panel knows nothing more
    adds: bool


def find_confounders(data: Dataset, covariates: Collection[int] = ()) -> dict[str, np.ndarray]:
    """Inputs for each row, by name, the strongest first. No held-out score depends on this."""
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
        test = association(_inputs(column, rows), y, n_subjects=n_subjects)
        level = 0.05 if name == TOTALS else LEVEL / len(candidates)
        if test.p_value > level or test.explained < LEAST_EXPLAINED:
            continue
        # A batch that holds one class is the worst confounder, and no restatement.
        is_design = name == TOTALS or column.kind == "date" or names_batches(name)
        if is_design or not restates(data, name, column.values, column.kind == "category"):
            found.append((not is_design, -test.explained, name))
    every = np.arange(data.n_rows)
    return {name: _inputs(candidates[name], every) for *_, name in sorted(found)[:MOST_CONFOUNDERS]}


def confounder_outputs(
    data: Dataset,
    confounders: Mapping[str, np.ndarray],
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
    panel_outputs: Sequence[np.ndarray],
    covariates: Collection[int] = (),
) -> Confounding:
    """The baseline on the confounders, and whether the panel's held-out outputs add to it."""
    x = np.hstack([*confounders.values(), *_covariate_inputs(data, covariates)])
    outputs = [_baseline(data, x, train, test) for train, test in splits]
    p_value = _added_p_value(data, x, [test for _, test in splits], panel_outputs)
    return Confounding(outputs, p_value, p_value < 0.05)


def _added_p_value(
    data: Dataset, x: np.ndarray, tests: list[np.ndarray], outputs: Sequence[np.ndarray]
) -> float:
    """The generalised covariance measure of Shah and Peters, by subject.

    It asks whether the panel and the target move together once the confounders are taken out of
    both. So a weak but independent panel adds, and a finer measure of a confounder does not.
    """
    every = np.concatenate(tests)
    kept = sample_rows(len(every), MOST_ROWS, np.random.default_rng(0))
    rows, fold = every[kept], np.repeat(np.arange(len(tests)), [len(t) for t in tests])[kept]
    y = data.target.as_numbers(data.target.encode(rows).y).astype(float)
    scores = _linear_scores(data, np.concatenate(outputs)[kept].astype(float), y.shape[1])
    known = np.c_[fold[:, None] == np.arange(len(tests)), x[rows], _baseline(data, x, rows, rows)]
    (left_y, rank), (left_scores, _) = (_residuals(known, each) for each in (y, scores))
    if left_y.var() < 0.02 * y.var():  # the confounders leave nothing to explain
        return 1.0
    spread = scores.std(axis=0) if data.target.activation == "linear" else 1.0
    products = (left_y * left_scores / np.maximum(spread, 1e-300)).sum(axis=1)
    subjects = np.unique(_units(data, rows), return_inverse=True)[1]
    sums = np.bincount(subjects, products)
    if len(sums) < 3 or len(rows) <= rank + 2 or not sums.std():
        return 1.0
    variance = sums.var(ddof=1) / len(sums) * len(rows) / (len(rows) - rank)
    # Each row also trains the other folds, which can double the variance.
    return float(stats.t.sf(sums.mean() / np.sqrt(2 * variance), len(sums) - 1))


def _units(data: Dataset, rows: np.ndarray) -> np.ndarray:
    if data.time is not None:
        return (ranks(data.time[rows, None])[:, 0] * 20).astype(int)
    return rows if data.groups is None else data.groups[rows]


def _linear_scores(data: Dataset, outputs: np.ndarray, width: int) -> np.ndarray:
    """Log odds in place of probabilities, in the columns of the target as numbers."""
    if data.target.activation == "linear":
        return outputs if data.target.family in (None, "gaussian") else ranks(outputs).astype(float)
    if outputs.shape[1] != width:  # grades are one number
        return outputs @ np.arange(outputs.shape[1])[:, None]
    chances = outputs.clip(1e-4, 1 - 1e-4)
    return np.log(chances / (1 - chances))


def _residuals(known: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, int]:
    known, y = known - known.mean(axis=0), y - y.mean(axis=0)
    known = known / np.maximum(known.std(axis=0), 1e-12)
    weights, _, rank, _ = np.linalg.lstsq(known, y, rcond=1e-6)
    return y - known @ weights, int(rank) + 1


def _baseline(data: Dataset, x: np.ndarray, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """A linear model's outputs, in the form of the target's head."""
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


def _inputs(column: Annotation, rows: np.ndarray) -> np.ndarray:
    """Indicators of the levels, or a line with two bends. Neither learns from the target."""
    values = column.values[rows]
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    most = len(rows) // 8 if column.kind == "date" else 10  # a batch may be a day, or numbered
    if column.kind == "category" or len(counts) <= min(most, MOST_LEVELS):
        common = np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, len(rows) // 3)]
        return (codes[:, None] == common).astype(float)
    is_gap = np.isnan(values)
    low, first, second, high = np.quantile(values[~is_gap], [0.01, 1 / 3, 2 / 3, 0.99])
    x = np.where(is_gap, (first + second) / 2, values).clip(2 * low - first, 2 * high - second)
    bent = np.c_[x - low, np.maximum(x - first, 0), np.maximum(x - second, 0)]
    return np.c_[(bent - bent.mean(axis=0)) / (x.std() or 1), is_gap]
