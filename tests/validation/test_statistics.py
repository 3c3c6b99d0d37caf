"""Each statistic against an independent one. Nothing here trains a network."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, lars_path
from statsmodels.multivariate.manova import MANOVA
from support import noise, planted

from kfs._checks.confounders import confounder_warnings, depth_warnings
from kfs._checks.suspicions import suspicions
from kfs._core.card import ModelCard
from kfs._core.counts import as_counts
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.ranges import RangeWatch
from kfs._core.result import PANEL, FitResult
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression
from kfs._encoding.training_set import TrainingSet
from kfs._evidence.association import association
from kfs._evidence.intervals import Bootstrap, share_interval, wilson
from kfs._methods import baselines
from kfs._validation.cutoff import cutoff_for
from kfs._validation.evidence import calibration_slope


def classes(y, X=None, **facts):
    X = np.zeros((len(y), 1)) if X is None else X
    target = Classification(np.asarray(y, int), ("y",), (0, 1), positive=1)
    return Dataset(X, tuple(f"c{j}" for j in range(X.shape[1])), target, **facts)


def outcomes(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    chance = expit(1.5 * rng.standard_normal(n_rows))
    return rng.random(n_rows) < chance, np.c_[1 - chance, chance]


def width(score):
    return score.interval[1] - score.interval[0]


def test_an_outside_cohorts_interval_is_scipys():
    y, outputs = outcomes(400)
    bootstrap = Bootstrap(classes(y), [np.arange(400)])
    hits = int((outputs.argmax(axis=1) == y).sum())
    expected = stats.binomtest(hits, 400).proportion_ci(method="wilson")
    assert wilson(hits / 400, 400) == pytest.approx(expected)
    assert bootstrap.score("accuracy", [outputs]).interval == pytest.approx(expected, abs=0.006)

    def auc(cases, controls, axis):
        return stats.mannwhitneyu(cases, controls, axis=axis).statistic / y.sum() / (~y).sum()

    samples = outputs[y, 1], outputs[~y, 1]
    expected = stats.bootstrap(samples, auc, n_resamples=1000, rng=0).confidence_interval
    assert bootstrap.score("roc_auc", [outputs]).interval == pytest.approx(expected, abs=0.01)


def test_copies_of_a_subject_add_no_certainty_and_folds_widen():
    y, outputs = outcomes(200)

    def accuracy(subjects, groups):
        folds = np.split(np.arange(len(subjects)), 5)
        bootstrap = Bootstrap(classes(y[subjects], groups=groups), folds)
        return bootstrap.score("accuracy", [outputs[subjects][rows] for rows in folds])

    copies = np.repeat(np.arange(200), 100)  # so many that each fold is sampled
    once = accuracy(np.arange(200), None)
    assert width(accuracy(copies, copies)) == pytest.approx(width(once), rel=0.15)
    assert width(once) > 1.3 * np.ptp(wilson(once.mean, 200))
    hits = y[copies]
    assert share_interval(hits, copies) == pytest.approx(share_interval(y, None))


def test_a_perfect_score_is_not_certain_and_a_difference_is_paired():
    y, folds = np.arange(60) % 2, np.split(np.arange(60), 5)
    bootstrap = Bootstrap(classes(y), folds)
    low, high = bootstrap.score("accuracy", [np.eye(2)[y[rows]] for rows in folds]).interval
    assert 0.85 < low < 0.95 < high == 1
    guesses = np.split(outcomes(60)[1], 5)
    assert bootstrap.difference("roc_auc", guesses, list(guesses)).interval == (0, 0)


def test_the_calibration_slope_is_logistic_regressions():
    y, outputs = outcomes(2000)
    too_sure = expit(2 * logit(outputs[:, 1]))
    slope = calibration_slope(y, too_sure, np.arange(2000))
    expected = LogisticRegression(C=1e9).fit(logit(too_sure)[:, None], y).coef_.item()
    assert slope.value == pytest.approx(expected, rel=1e-2)
    assert slope.interval[0] < 0.5 < slope.interval[1] < 0.6
    assert calibration_slope(y, np.where(y, 0.9, 0.1), np.arange(2000)) is None


def test_a_cutoff_finds_the_wanted_share_of_new_cases():
    rng, data, found = np.random.default_rng(0), classes(np.ones(39)), []
    for chances in rng.random((400, 39)):
        fold = FitResult(rows=np.arange(39), outputs={PANEL: np.c_[1 - chances, chances]})
        found.append(1 - cutoff_for(0.9, data, [fold]))  # a new case's chance is uniform too
    assert np.mean(found) == pytest.approx(0.9, abs=0.01)


def test_the_association_test_is_the_partial_f_test_and_pillais():
    X = noise(80, 7).to_numpy()
    x, given, y = X[:, :2], X[:, 2:4], X[:, 4:] + 0.2 * X[:, :3]
    design = sm.add_constant(np.c_[given, x])
    full, fewer = (sm.OLS(y[:, 0], design[:, :count]).fit() for count in (5, 3))
    assert association(x, y[:, :1], given).p_value == pytest.approx(full.compare_f_test(fewer)[1])
    table = MANOVA(y, design).mv_test([("x", np.eye(5)[3:])]).results["x"]["stat"]
    assert association(x, y, given).p_value == pytest.approx(table.loc["Pillai's trace", "Pr > F"])


def test_the_lasso_has_the_first_columns_of_the_exact_path():
    X, y = planted(300, 40)
    X["c9"] = X.c1 + 0.5 * X.c9
    x = ((X - X.mean()) / X.std(ddof=0)).to_numpy()
    data = Dataset(x, tuple(X), Regression(y.to_numpy()[:, None], ("y",)))
    settings = Settings(FeatureGroups.resolve(data.names), "r2")
    training, test = TrainingSet.of(data, np.arange(200), settings), np.arange(200, 300)
    outputs = baselines.baseline_outputs(training, test, 2, np.zeros(40, bool), seed=0)
    first = lars_path(x[:200], y.to_numpy()[:200] - y[:200].mean(), method="lasso")[1][:2]
    design = sm.add_constant(x[:, first])
    expected = sm.OLS(y[:200], design[:200]).fit().predict(design[200:])
    np.testing.assert_allclose(outputs["lasso"][:, 0], expected, atol=0.1)
    np.testing.assert_allclose(outputs["chance"], y[:200].mean(), atol=1e-5)
    assert np.corrcoef(outputs["forest"][:, 0], y[200:])[0, 1] > 0.85


def test_only_a_column_that_predicts_the_target_is_called_a_confounder():
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    unused = {
        "batch": (np.where(rng.random(120) < 0.8, y, 2.0), True),
        "age": (np.where(np.arange(120) < 5, np.nan, rng.normal(50 + 12 * y, 10)), False),
        "height": (rng.normal(size=120), False),
        "barcode": (np.arange(120.0), True),
    }
    (warning,) = confounder_warnings(classes(y), unused)
    assert warning.startswith("'batch', 'age' predict the target")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_counts_that_follow_depth_are_noticed_and_normalised(form):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    means = rng.lognormal(2, 1.5, 40)
    deep, even = (rng.poisson(np.outer(1 + more * y, means)).astype(float) for more in (0.5, 0))
    assert "--counts" in depth_warnings(classes(y, form(deep)))[0]
    assert not depth_warnings(classes(y, form(even)))
    assert not depth_warnings(classes(y, form(deep.clip(max=5))))  # such as ratings
    logs = as_counts(classes(y, form(deep)), covariates=[0]).X
    expected = np.c_[deep[:, 0], np.log1p(1e6 * deep[:, 1:] / deep[:, 1:].sum(1, keepdims=True))]
    np.testing.assert_allclose(logs.toarray() if sparse.issparse(logs) else logs, expected)
    with pytest.raises(ValueError, match="'c0' has a negative value"):
        as_counts(classes(y, form(deep * np.r_[-1, np.ones(39)])), [])


def test_rows_on_another_scale_are_named_and_an_outlier_is_not():
    old, new = (np.exp(7 + noise(100, 3, seed).to_numpy()) for seed in (0, 1))
    ranges = {name: [column.min(), column.max()] for name, column in zip("abc", old.T, strict=True)}

    def warning(rows):
        watch = RangeWatch(ModelCard(list("abc"), [0, 1, 2], 3, ranges=ranges))
        watch.add(rows)
        return watch.warning()

    new[0, 0], new[1, 1] = 1e9, np.nan
    assert warning(new) is None
    assert "in 'b', 'c' (" in warning(np.c_[new[:, 0], np.log(new[:, 1]), 100 * new[:, 2]])


def test_a_text_column_of_400_levels_that_determines_the_class_is_a_leak():
    rng = np.random.default_rng(0)
    ward, other = rng.integers(400, size=(2, 6000))
    y = rng.integers(2, size=400)[ward]
    order, levels = np.argsort(y), tuple(map(str, range(400)))
    data = classes(y[order], np.c_[noise(6000, 3), ward, other][order])
    (warning,) = suspicions(replace(data, categories={"c3": levels, "c4": levels}))
    assert warning.startswith("'c3' gives the target away")
