"""Each statistic against an independent one. Nothing here trains a network."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse, stats
from scipy.special import expit
from sklearn.linear_model import lars_path
from statsmodels.multivariate.manova import MANOVA
from support import noise, planted

from kfs._core.card import ModelCard
from kfs._core.counts import as_counts
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.result import PANEL, Fold
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression
from kfs._crossval.cutoff import cutoff_for
from kfs._encoding.training_set import TrainingSet
from kfs._evidence.association import association
from kfs._evidence.drift import follows_changes
from kfs._evidence.intervals import wilson
from kfs._evidence.jackknife import Jackknife
from kfs._intake.ranges import RangeWatch, Tally
from kfs._models import baselines


def classes(y, X=None, **facts):
    X = np.zeros((len(y), 1)) if X is None else X
    target = Classification(np.asarray(y, int), ("y",), (0, 1), positive=1)
    return Dataset(X, tuple(f"c{j}" for j in range(X.shape[1])), target, **facts)


def numbers(y):
    return Dataset(np.zeros_like(y), ("c0",), Regression(y, ("y",)))


def outcomes(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    chance = expit(1.5 * rng.standard_normal(n_rows))
    return rng.random(n_rows) < chance, np.c_[1 - chance, chance]


def width(score):
    return score.interval[1] - score.interval[0]


def scored(metric, data, folds, outputs):
    jackknife = Jackknife(data, folds)
    return jackknife.score(jackknife.scored(metric, [outputs[rows] for rows in folds]))


@pytest.mark.parametrize("n_rows", [100, 10_000])
def test_an_outside_cohorts_interval_is_scipys(n_rows):
    y, outputs = outcomes(n_rows)
    hits = int((outputs.argmax(axis=1) == y).sum())
    expected = stats.binomtest(hits, n_rows).proportion_ci(method="wilson")
    assert wilson(hits / n_rows, n_rows, stats.norm.ppf(0.975)) == pytest.approx(expected)
    found = scored("accuracy", classes(y), [np.arange(n_rows)], outputs)
    assert found.interval == pytest.approx(expected, abs=0.002)


def test_copies_of_a_subject_add_no_certainty_and_folds_widen():
    y, outputs = outcomes(150)

    def area(subjects, groups, n_folds=5):
        folds = np.split(np.arange(len(subjects)), n_folds)
        return scored("roc_auc", classes(y[subjects], groups=groups), folds, outputs[subjects])

    copies = np.repeat(np.arange(150), 80)  # so many that each fold is sampled
    once = area(np.arange(150), None)
    assert width(area(copies, copies)) == pytest.approx(width(once), rel=0.15)
    assert width(once) > 1.25 * width(area(np.arange(150), None, n_folds=1))


def test_a_perfect_score_is_not_certain_and_a_difference_is_paired():
    y, folds = np.arange(60) % 2, np.split(np.arange(60), 5)
    low, high = scored("accuracy", classes(y), folds, np.eye(2)[y]).interval
    assert 0.85 < low < 0.95 < high == 1
    jackknife = Jackknife(classes(y), folds)
    guesses = jackknife.scored("roc_auc", np.split(outcomes(60)[1], 5))
    assert jackknife.lead(guesses, guesses).interval == (0, 0)


def test_errors_that_persist_in_time_widen_the_interval():
    rng, rows = np.random.default_rng(0), [np.arange(800)]
    y = rng.normal(size=(800, 1))
    guesses, data = y + rng.normal(size=(8, 1)).repeat(100, 0), numbers(y)
    in_time = scored("r2", replace(data, time=np.arange(800.0)), rows, guesses)
    assert width(in_time) > 3 * width(scored("r2", data, rows, guesses))


def test_a_walk_is_followed_by_its_cause_and_not_by_another_walk():
    rng, folds, found = np.random.default_rng(0), np.split(np.arange(250), 5), []
    for _ in range(60):
        own, cause, other = rng.normal(size=(3, 250, 1)).cumsum(axis=1)
        data = replace(numbers(own + cause), time=np.arange(250.0))
        found.append([follows_changes(data, folds, np.split(x, 5)) for x in (cause, other)])
    by_cause, by_other = np.mean(found, axis=0)
    assert by_cause == 1 and by_other < 0.07


def test_a_cutoff_finds_the_wanted_share_of_new_cases():
    rng, data, found = np.random.default_rng(0), classes(np.ones(39)), []
    for chances in rng.random((400, 39)):
        fold = Fold(1, np.zeros(1, int), np.arange(39), {PANEL: np.c_[1 - chances, chances]})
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
    outputs, _ = baselines.baseline_outputs(training, x, test, 2, np.zeros(40, bool), seed=0)
    first = lars_path(x[:200], y.to_numpy()[:200] - y[:200].mean(), method="lasso")[1][:2]
    design = sm.add_constant(x[:, first])
    expected = sm.OLS(y[:200], design[:200]).fit().predict(design[200:])
    np.testing.assert_allclose(outputs["lasso"][:, 0], expected, atol=0.1)
    np.testing.assert_allclose(outputs["chance"], y[:200].mean(), atol=1e-5)
    assert np.corrcoef(outputs["forest"][:, 0], y[200:])[0, 1] > 0.85


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_counts_are_normalised(form):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    means = rng.lognormal(2, 1.5, 40)
    deep = rng.poisson(np.outer(1 + y, means)).astype(float)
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
        return " ".join(watch.warnings())

    new[0, 0], new[1, 1] = 1e9, np.nan
    assert not warning(new)
    assert "in 'b', 'c' (" in warning(np.c_[new[:, 0], np.log(new[:, 1]), 100 * new[:, 2]])


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e200, 0), (1e-200, 0)])
def test_a_tally_of_blocks_is_that_of_the_whole(scale, offset):
    values = noise(100, 1).c0.mask(np.arange(100) < 20)
    tally = Tally(["a", "b"], {"b": ("x", "y", "z")})
    for block in np.split(np.c_[values * scale + offset, np.arange(100) % 4 == 0], [10, 45]):
        tally.add(block)
    a, b = tally.distributions().values()
    assert (a["gaps"], a["sd"] / scale) == pytest.approx((0.2, values.std()))
    assert (a["mean"] - offset) / scale == pytest.approx(values.mean(), abs=1e-5)
    assert b == {"gaps": 0, "shares": [0.75, 0.25, 0]}
