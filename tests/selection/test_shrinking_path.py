"""Which columns are selected."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from support import bare_session, noise, planted, planted_classes, selected

from kfs import KFSClassifier, KFSRegressor, OrthogonalSelector


def test_planted_columns_are_found_in_order_of_strength():
    X, y = planted()
    model = KFSRegressor(3, random_state=0).fit(X, y)
    assert list(np.argsort(-model.feature_importances_)[:3]) == [1, 4, 7]
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.score(*planted(seed=5)) > 0.98


def test_every_k_is_exact_and_repeatable_with_two_equally_strong_columns(tmp_path):
    X = noise(200, 6).assign(constant=1.0)
    y = X.c0 + X.c1
    for k in range(1, 7):
        first, second = (KFSRegressor(k, random_state=0).fit(X, y) for _ in range(2))
        assert len(selected(first)) == k
        assert "constant" not in selected(first)
        np.testing.assert_array_equal(first.predict(X), second.predict(X))
    first.export(tmp_path / "all.onnx")
    assert len(bare_session(tmp_path / "all.onnx")[1]["kfs.features"]) == 6


@pytest.mark.parametrize("k", [0, 13, -1])
def test_an_impossible_k_names_both_numbers(k):
    X, y = planted()
    with pytest.raises(ValueError, match=f"select {k} columns: 12 vary"):
        KFSRegressor(k).fit(X.assign(constant=3.0, empty=np.nan), y)


def test_the_units_of_columns_and_target_do_not_matter():
    X, y = planted()
    scales = np.logspace(-6, 9, 12)
    plain = KFSRegressor(4, random_state=0).fit(X, y)
    scaled = KFSRegressor(4, random_state=0).fit(X * scales, y * 1e5)
    assert selected(scaled) == selected(plain)
    np.testing.assert_allclose(scaled.predict(X * scales) / 1e5, plain.predict(X), atol=0.05)


def test_a_column_that_varies_in_one_row_alone_gives_finite_scores():
    X, y = planted(100)
    X["blip"], X["sparse"] = 0.0, np.nan
    X.loc[0, "blip"], X.loc[:1, "sparse"] = 1.0, [1.0, 2.0]
    model = KFSRegressor(random_state=0).fit(X, y)
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()
    assert {"c1", "c4", "c7"} <= selected(model) <= set(noise(1, 12))


@pytest.mark.parametrize("k", [2, 3, 12])
def test_of_identical_columns_at_most_one_is_taken(k):
    X, y = planted()
    names = selected(KFSRegressor(k, random_state=0).fit(X.assign(copy=X.c1, twin=-2 * X.c1), y))
    assert names & {"c1", "copy", "twin"} == {"c1"}


@pytest.mark.parametrize("seed", range(2))
def test_weak_columns_outlast_near_copies_of_a_strong_one(seed):
    factors = noise(600, 12, seed=seed).to_numpy()
    X = np.repeat(factors, 5, axis=1) + 0.1 * noise(600, 60, seed=seed + 10).to_numpy()
    model = KFSRegressor(5, random_state=0).fit(X, factors[:, :5] @ [3, 2, 1, 0.7, 0.5])
    assert list(model.get_support(True) // 5) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(2))
def test_noise_in_the_target_doesnt_fill_the_panel_with_near_copies(seed):
    factors = noise(600, 13, seed=seed).to_numpy()
    X = np.repeat(factors[:, :12], 5, axis=1) + 0.1 * noise(600, 60, seed=seed + 10).to_numpy()
    y = factors[:, :5] @ [3, 2, 1, 0.7, 0.5] + 1.5 * factors[:, 12]
    assert {0, 1, 2} <= set(KFSRegressor(5, random_state=0).fit(X, y).get_support(True) // 5)


def test_of_near_copies_the_cleanest_is_taken():
    found = []
    for seed in range(5):
        factors, errors = noise(500, 3, seed).to_numpy(), noise(500, 19, seed + 10).to_numpy()
        X = factors.repeat(6, axis=1) + errors[:, :18] * np.tile([0.2, *[0.5] * 5], 3)
        y = factors.sum(axis=1) + errors[:, 18]
        found.append(KFSRegressor(3, random_state=0).fit(X, y).get_support(True).tolist())
    factor, copy = np.divmod(found, 6)
    assert (factor == [0, 1, 2]).all()
    assert np.mean(copy == 0) > 0.9  # chance gives a sixth


def test_three_columns_that_no_test_can_see_are_found_in_a_long_table():
    X = noise(2000, 40)
    model = KFSClassifier(3, random_state=0).fit(X, X.c3 * X.c14 * X.c15 > 0)
    assert selected(model) == {"c3", "c14", "c15"}


def test_copies_are_taken_once_nothing_else_is_left():
    X, y = planted()
    assert len(selected(KFSRegressor(13, random_state=0).fit(X.assign(a=X.c1, b=X.c1), y))) == 13


@pytest.mark.parametrize("seed", range(3))
def test_xor_among_100_columns(seed):
    X = noise(2000, 100, seed)
    model = KFSClassifier(2, random_state=seed).fit(X, (X.c17 > 0) ^ (X.c60 > 0))
    assert selected(model) == {"c17", "c60"}


def test_friedman_with_500_noise_columns():
    X, y = make_friedman1(1000, 505, noise=1.0, random_state=0)
    assert list(KFSRegressor(5, random_state=0).fit(X, y).get_support(True)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(2))
def test_memorised_label_noise_does_not_outrank_real_columns(seed):
    X = noise(400, 40, seed)
    y = X.iloc[:, :4].sum(axis=1) + 2 * noise(400, 1, seed + 5).c0 > 0
    assert selected(KFSClassifier(4, random_state=0).fit(X, y)) == {"c0", "c1", "c2", "c3"}


def test_a_u_shaped_effect_survives_the_screening_of_a_wide_table():
    X = noise(300, 5000)
    assert selected(KFSRegressor(2, random_state=0).fit(X, X.c9**2 + X.c4000)) == {"c9", "c4000"}


def test_the_marker_of_a_rare_class_is_found():
    X, y = noise(400, 40), np.arange(400) < 20
    X["c9"] += 3 * y
    assert selected(KFSClassifier(1, random_state=0).fit(X, y)) == {"c9"}


def test_markers_are_found_among_thousands_of_columns_in_few_rows():
    X, y = noise(80, 3000), np.arange(80) % 2
    markers = ["c5", "c700", "c1500", "c2999"]
    X[markers] += 1.6 * y[:, None]
    assert selected(KFSClassifier(4, random_state=0).fit(X, y)) == set(markers)


def test_auto_takes_the_smallest_panel_within_one_standard_error():
    X, y = planted()
    model = KFSRegressor(random_state=0).fit(X, y)
    sizes, means, spreads = model.cv_results_.values()
    bar = means.max() - spreads[means.argmax()] / np.sqrt(5 - 1)
    assert model.n_features_ == sizes[means >= bar].min() == 3
    fixed = KFSRegressor(3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), fixed.predict(X))


def test_a_text_column_is_one_feature_and_an_unseen_level_is_a_gap(tmp_path):
    X = noise(400, 6)
    X["site"] = np.random.default_rng(1).choice(["north", "south", "east", "west"], 400)
    y = X.site.map({"north": 3, "south": -3, "east": 1, "west": 0}) + X.c2
    X.loc[::20, "c2"] = np.nan
    model = KFSRegressor(2, random_state=0).fit(X, y)
    assert selected(model) == {"site", "c2"}
    assert model.score(X, y) > 0.95
    with pytest.warns(UserWarning, match="moon"):
        unseen = model.predict(X.assign(site=X.site.where(X.c0 > 0, "moon")))
    np.testing.assert_allclose(unseen, model.predict(X.assign(site=X.site.where(X.c0 > 0))))

    model.export(tmp_path / "site.onnx", inputs="matrix")
    outputs, metadata = bare_session(tmp_path / "site.onnx")
    coded = X.assign(site=X.site.map(metadata["kfs.categories"]["site"].index))
    coded.loc[5, "site"], X.loc[5, "site"] = np.nan, None
    np.testing.assert_allclose(outputs(coded)["prediction"][:, 0], model.predict(X), atol=1e-5)


def test_a_large_offset_trains_in_full_precision():
    X, y = planted()
    X["c1"] = 1.7e9 + 10 * X.c1
    model = KFSRegressor(3, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.98


def test_a_sparse_table_gives_what_its_dense_form_gives():
    rng = np.random.default_rng(0)
    X = sparse.random_array((400, 1500), density=0.1, rng=rng, format="csr")
    y = (X[:, [3, 900]].sum(axis=1) > 0).astype(int)
    from_sparse = KFSClassifier(2, random_state=0).fit(X, y)
    from_dense = KFSClassifier(2, random_state=0).fit(X.toarray(), y)
    assert list(from_sparse.get_support(True)) == [3, 900]
    assert sparse.issparse(from_sparse.transform(X))
    np.testing.assert_allclose(
        from_sparse.predict_proba(X), from_dense.predict_proba(X.toarray()), atol=0.02
    )


def test_sample_weights_decide_which_rows_count():
    X = noise(400, 8)
    first = np.arange(400) < 200
    y = np.where(first, X.c2, X.c5)
    for rows, expected in ((first, "c2"), (~first, "c5")):
        model = KFSRegressor(1, random_state=0).fit(X, y, sample_weight=np.where(rows, 1, 0.01))
        assert selected(model) == {expected}


def test_balanced_class_weights_raise_the_recall_of_a_rare_class():
    X, y = noise(1000, 3), np.arange(1000) < 50
    X["c0"] += 1.5 * y
    recalls = [
        KFSClassifier(1, class_weight=weights, random_state=0).fit(X, y).predict(X)[y].mean()
        for weights in (None, "balanced")
    ]
    assert recalls[1] > recalls[0] + 0.3


def test_one_class_and_a_rare_class_are_named():
    X, y = planted_classes(60)
    with pytest.raises(ValueError, match="one class, 'sick'"):
        KFSClassifier(2).fit(X, pd.Series(["sick"] * 60))
    y[:2] = "odd"
    with pytest.raises(ValueError, match="'odd' has only 2"):
        KFSClassifier(cv=5).fit(X, y)


def test_a_gap_that_tells_the_class_is_found_and_exported(tmp_path):
    X, y = noise(400, 30), np.arange(400) % 2
    X.loc[(y == 1) & (X.c0 > -1), "c5"] = np.nan
    model = KFSClassifier(1, random_state=0).fit(X, y)
    assert selected(model) == {"c5"}
    model.export(tmp_path / "gap.onnx")
    assert (bare_session(tmp_path / "gap.onnx")[0](X)["label"] == y).mean() > 0.88


def test_heavy_tails_and_the_presence_of_a_count_are_seen():
    X = noise(200, 300)
    y = (X.c3 + 2 * (X.c8 > 0.7) > 0.5).astype(int)
    X = np.exp(3 * X).where((X > 0.7) | (np.arange(300) % 2 == 1), 0)
    assert selected(KFSClassifier(2, random_state=0).fit(X, y)) == {"c3", "c8"}


def test_one_row_of_error_codes_does_not_make_the_columns_copies():
    X, y = planted()
    X.iloc[0] = -9999
    assert selected(KFSRegressor(3, random_state=0).fit(X, y)) == {"c1", "c4", "c7"}


def test_of_two_text_columns_with_hundreds_of_levels_the_telling_one_is_taken():
    X, rng = noise(3000, 10), np.random.default_rng(1)
    codes = rng.integers(400, size=(2, 3000))
    X["idle"], X["telling"] = (pd.Categorical(each) for each in codes)
    y = np.where(rng.random(3000) < 0.9, rng.integers(2, size=400)[codes[1]], X.c0 > 0)
    model = KFSClassifier(1, random_state=0).fit(X[:2400], y[:2400])
    assert selected(model) == {"telling"}
    assert model.score(X[2400:], y[2400:]) > 0.88


def test_memory_does_not_grow_with_rows_times_levels():
    codes = np.random.default_rng(0).integers(900, size=(5000, 30))
    X = pd.DataFrame(codes).add_prefix("t").astype("category")
    KFSClassifier(1).fit(*planted_classes(20))  # loads TensorFlow before the count starts
    tracemalloc.start()
    model = KFSClassifier(2, random_state=0).fit(X, codes[:, 7] % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "t7" in selected(model)
    assert peak < 5000 * 27_000 * 4 / 2


def test_predicting_many_rows_does_not_hold_a_column_for_every_level():
    site = pd.Categorical(np.arange(100_000) % 500)
    X = pd.DataFrame({"site": site, "age": noise(len(site), 1).c0})
    model = KFSRegressor(1, random_state=0).fit(
        X[:1500], site.codes[:1500] % 2 + 0.1 * X.age[:1500]
    )
    tracemalloc.start()
    predicted = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.corrcoef(predicted, site.codes % 2)[0, 1] > 0.9
    assert peak < 100_000 * 500 * 8 / 2


def test_chance_patterns_among_a_few_cases_do_not_outrank_their_real_causes():
    X = noise(1000, 30)
    risk = X.iloc[:, :4].sum(axis=1) + 1.5 * noise(1000, 1, seed=1).c0
    model = KFSClassifier(4, random_state=0).fit(X, risk > risk.quantile(0.96))
    assert selected(model) == {"c0", "c1", "c2", "c3"}


def test_columns_are_chosen_for_what_they_add_to_a_kept_one():
    X = noise(120, 2000)
    y = 2 * X.c0 + X.c1999 + 0.3 * noise(120, 1, seed=1).c0
    X.iloc[:, 1:31] = 0.5 * X.iloc[:, 1:31].add(2 * X.c0, axis=0)
    assert selected(KFSRegressor(2, keep="c0", random_state=0).fit(X, y)) == {"c0", "c1999"}


@pytest.mark.parametrize("k", [2, 3])
def test_a_pair_that_matters_only_together_is_found_in_a_wide_table(k):
    X = noise(600, 3000)
    assert {"c1", "c4"} <= selected(KFSClassifier(k, random_state=0).fit(X, X.c1 * X.c4 > 0))


@pytest.mark.parametrize(
    "selector",
    [KFSRegressor(8, random_state=0), OrthogonalSelector(8)],
    ids=["neural", "orthogonal"],
)
def test_the_order_of_the_columns_does_not_change_the_panel(selector):
    X = (noise(60, 1200) > 1).astype(float)  # few values, so that columns tie
    y = (X.c1 + X.c2 > 0).astype(float)
    if isinstance(selector, KFSRegressor):
        X["twin"] = X.c1
    shuffled = X.sample(frac=1, axis=1, random_state=0)
    assert selected(clone(selector).fit(X, y)) == selected(clone(selector).fit(shuffled, y))


def test_with_a_shuffled_target_about_half_of_the_picks_are_decoys():
    rng, shares = np.random.default_rng(0), []
    for _ in range(4):
        X = rng.normal(size=(100, 5)) @ rng.normal(size=(5, 100)) + rng.normal(size=(100, 100))
        model = KFSClassifier(20, random_state=0).fit(
            np.c_[X, rng.permuted(X, axis=0)], np.arange(100) % 2
        )
        shares.append(model.get_support()[100:].sum() / 20)
    assert 0.3 < np.mean(shares) < 0.7


def test_without_noise_the_weakest_term_goes_first():
    X = noise(300, 12)
    model = KFSRegressor(2, random_state=0).fit(X, 3 * X.c1 - 2 * X.c4 + 1.5 * X.c7)
    assert selected(model) == {"c1", "c4"}
