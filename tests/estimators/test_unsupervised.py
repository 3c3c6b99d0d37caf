"""Selection without a target, against planted factors, least squares and bare onnxruntime."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import bare_session, factors_of, noise, planted_factors, selected

from kfs import Predictor, StabilitySelector, UnsupervisedSelector


def fitted(X, k=3, **parameters):
    return UnsupervisedSelector(k, random_state=0, **parameters).fit(X)


@parametrize_with_checks([UnsupervisedSelector(1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_one_column_of_each_factor_and_none_of_the_loud_noise():
    assert factors_of(selected(fitted(planted_factors()))) == ["a", "b", "c"]


def test_the_panel_is_near_the_best_of_all_subsets():
    rng = np.random.default_rng(1)
    X = noise(2000, 4).to_numpy() @ rng.normal(size=(4, 10)) + 0.5 * noise(2000, 10, 1).to_numpy()

    def explained(columns):
        return LinearRegression().fit(X[:, columns], X).score(X[:, columns], X)

    best = max(explained(list(columns)) for columns in combinations(range(10), 3))
    assert explained(fitted(X).get_support(indices=True)) > best - 0.02


def test_units_play_no_part():
    X = planted_factors()
    assert selected(fitted(X * np.geomspace(1e-4, 1e4, X.shape[1]) + 1)) == selected(fitted(X))


def test_the_score_is_the_share_of_standardised_variance_and_skips_gaps():
    X = planted_factors(400)
    train, test = X[:300], X[300:].copy()
    test.iloc[::5, 0] = test.iloc[::3, 7] = np.nan
    selector = fitted(train)
    rebuilt = selector.inverse_transform(selector.transform(test))
    errors, deviations = (
        np.nansum(((test - to) / train.std()) ** 2) for to in (rebuilt, train.mean())
    )
    assert selector.score(test) == pytest.approx(1 - errors / deviations, abs=1e-4)


def test_it_rebuilds_as_well_as_least_squares_in_the_columns_own_units():
    X = planted_factors(1000) * 50 + 1000
    train, test = X[:800], X[800:]
    selector = fitted(train)
    line = LinearRegression().fit(selector.transform(train), train)
    panel = selector.transform(test)
    ours, theirs = (
        np.square(rebuilt - test).mean()
        for rebuilt in (selector.inverse_transform(panel), line.predict(panel))
    )
    assert (ours < 1.05 * theirs + 1).all()


def test_a_curve_is_rebuilt_by_the_network():
    x = np.random.default_rng(0).uniform(-2, 2, 1000)
    X = np.c_[x, 2 * x, -x, x**2, np.abs(x)] + 0.02 * noise(1000, 5).to_numpy()
    assert fitted(X[:800], 1).score(X[800:]) > 0.9  # a line can explain three columns of five


def test_pickle_keras_onnx_and_frames_agree(tmp_path):
    X = planted_factors().mask(noise(300, 15, 5).to_numpy() > 1.6)
    selector = fitted(X)
    panel = X.loc[:, selector.get_support()]
    expected = selector.inverse_transform(panel.to_numpy())
    assert np.isfinite(expected).all()
    selector.export(path := tmp_path / "panel.onnx")
    outputs, metadata = bare_session(path)
    assert metadata["kfs.targets"] == list(X)
    for rebuilt in (
        pickle.loads(pickle.dumps(selector)).inverse_transform(panel.iloc[:, ::-1]),
        selector.inverse_transform(pl.from_pandas(panel)),
        selector.to_keras()(panel.to_numpy()),
        outputs(X)["prediction"],
        Predictor(path).predict(panel),
    ):
        np.testing.assert_allclose(rebuilt, expected, atol=1e-3)


def test_sparse_rows_give_the_same_as_dense():
    X = planted_factors().clip(lower=0).to_numpy()
    dense, thin = fitted(X), fitted(sparse.csr_array(X))
    np.testing.assert_array_equal(thin.get_support(), dense.get_support())
    rebuilt = thin.inverse_transform(thin.transform(sparse.csr_array(X)))
    np.testing.assert_allclose(rebuilt, dense.inverse_transform(dense.transform(X)), atol=0.05)
    assert thin.score(sparse.csr_array(X)) == pytest.approx(dense.score(X), abs=0.01)


def test_constraints():
    X = planted_factors()
    assert factors_of(selected(fitted(X, keep=["a3"])) - {"a3"}) == ["b", "c"]
    grouped = selected(fitted(X, feature_groups={"b": ["b0", "b1", "b2", "b3"]}))
    assert factors_of(grouped) == ["a", "b", "b", "b", "b", "c"]
    costs = dict.fromkeys(X, 10) | {"a2": 1, "b1": 1, "c3": 1, "noise0": 0.1}
    assert selected(fitted(X, feature_costs=costs, max_cost=3)) == {"a2", "b1", "c3"}


@pytest.mark.parametrize("seed", range(5))
def test_a_table_of_low_rank_gives_the_column_that_explains_most(seed):
    rng = np.random.default_rng(seed)
    X = np.tile(rng.random((10, 6)) @ rng.normal(size=(6, 30)), (6, 1))
    explained = np.square(np.corrcoef(X.T)).sum(axis=0)
    assert list(fitted(X, 1).get_support(indices=True)) == [explained.argmax()]


def test_weights_say_which_rows_matter():
    rows = noise(600, 2).to_numpy()
    is_first = np.arange(600) < 300
    follows = np.where(is_first, *rows.T)[:, None] + 0.8 * noise(600, 6, 1).to_numpy()
    for column, weights in enumerate((is_first, ~is_first)):
        selector = UnsupervisedSelector(1).fit(np.c_[rows, follows], sample_weight=weights + 1e-3)
        assert list(selector.get_support(indices=True)) == [column]


def test_auto_stops_once_the_factors_are_covered():
    assert fitted(planted_factors().iloc[:, :12], "auto", cv=2).n_features_ == 3


def test_counts_come_back_as_log_counts_per_million():
    rng = np.random.default_rng(0)
    levels = rng.lognormal(5, 1, (3, 20))[rng.integers(3, size=200)]
    X = rng.poisson(levels * rng.uniform(1, 5, (200, 1)))
    selector, totals = fitted(X, counts=True), X.sum(axis=1, keepdims=True)
    rebuilt = selector.inverse_transform(np.c_[selector.transform(X), totals])
    assert np.abs(rebuilt - np.log1p(1e6 * X / totals)).mean() < 0.1
    with pytest.raises(ValueError, match="3 selected, then the row's total_counts"):
        selector.inverse_transform(selector.transform(X))


def test_stability_needs_no_target(tmp_path):
    X = planted_factors()
    X[["a0", "b0", "c0"]] = np.transpose([X.filter(regex=f"^{f}").mean(axis=1) for f in "abc"])
    stable = StabilitySelector(UnsupervisedSelector(3), n_resamples=4, random_state=0).fit(X)
    assert selected(stable) == {"a0", "b0", "c0"}
    stable.export(tmp_path / "stable.onnx")
    assert Predictor(tmp_path / "stable.onnx").predict(X).shape == X.shape


def test_what_is_refused():
    X = planted_factors()
    with pytest.raises(ValueError, match="Only numbers can be rebuilt, and 'site'"):
        fitted(X.assign(site=["north", "south"] * 150))
    with pytest.raises(ValueError, match="lacks the selected columns"):
        fitted(X).inverse_transform(pd.DataFrame(np.zeros((2, 3)), columns=list("xyz")))
    with pytest.raises(ValueError, match="Leave out fdr"):
        StabilitySelector(UnsupervisedSelector(2), fdr=0.1).fit(X)
