"""The estimators as scikit-learn users meet them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import bare_session, noise, planted, planted_classes, selected

from kfs import KFSClassifier, KFSRegressor, Predictor

RANDOM_BATCHES = "Repeating a row changes the random batches, as in scikit-learn's own MLP."


@parametrize_with_checks(
    [KFSClassifier(1), KFSRegressor(1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_BATCHES,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_BATCHES,
    },
)
def test_scikit_learns_checks(estimator, check):
    # One column can't reach the accuracy that these ask for, so they choose their own number.
    if any(word in check.func.__name__ for word in ("_train", "class_weight", "_classes")):
        estimator = clone(estimator).set_params(n_features_to_select="auto", cv=2)
    check(estimator)


def test_pipeline_and_grid_search_keep_names():
    X, y = planted_classes()
    pipeline = make_pipeline(KFSClassifier(random_state=0), LogisticRegression())
    grid = {"kfsclassifier__n_features_to_select": [1, 3]}
    search = GridSearchCV(pipeline.set_output(transform="pandas"), grid, cv=2).fit(X, y)
    assert list(search.best_estimator_[-1].feature_names_in_) == ["c1", "c4", "c7"]


def test_pickle_keras_and_onnx_agree_with_the_estimator(tmp_path):
    X, y = planted_classes()
    X.iloc[::7, 1] = np.nan
    model = KFSClassifier(3, random_state=0).fit(X, y)
    expected = model.predict_proba(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    panel = X.loc[:, model.get_support()].to_numpy()
    np.testing.assert_allclose(model.to_keras()(panel), expected, atol=1e-5)
    model.export(tmp_path / "panel.onnx")
    outputs = bare_session(tmp_path / "panel.onnx")[0](X)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)
    assert list(outputs["label"]) == list(model.predict(X))
    assert list(Predictor(tmp_path / "panel.onnx").predict(X.iloc[:, ::-1])) == list(
        outputs["label"]
    )


@pytest.mark.parametrize("cv", [GroupKFold(2), TimeSeriesSplit(2), 2])
def test_any_splitter_chooses_k(cv):
    X, y = planted()
    groups = None if isinstance(cv, TimeSeriesSplit) else np.arange(300) // 10
    model = KFSRegressor(cv=cv, scoring="neg_mean_absolute_error", random_state=0)
    assert {"c1", "c4", "c7"} <= selected(model.fit(X, y, groups=groups))
    assert (model.cv_results_["mean_test_score"] < 0).all()


def test_a_scorer_can_name_a_class():
    X, y = planted_classes()
    model = KFSClassifier(cv=2, scoring=make_scorer(f1_score, pos_label="sick"), random_state=0)
    assert model.fit(X, y).cv_results_["mean_test_score"].max() > 0.9


def test_a_plain_scoring_function_gets_a_fitted_estimator_and_the_real_rows():
    X, y = planted_classes()
    seen = []

    def scoring(estimator, rows, labels):
        seen.append((type(estimator), rows.equals(X.loc[labels.index]), len(rows)))
        return estimator.score(rows, labels) - (estimator.n_features_ != 2)

    model = KFSClassifier(cv=2, scoring=scoring, random_state=0).fit(X, y)
    assert set(seen) == {(KFSClassifier, True, 150)} and selected(model) == {"c1", "c4"}
    with pytest.raises(ValueError, match="X, y, sample_weight"):
        model.fit(X, y, sample_weight=np.ones(300))
    with pytest.raises(ValueError, match="make_scorer"):
        model.set_params(scoring=f1_score).fit(X, y)


@pytest.mark.parametrize("dtype", ["boolean", "Int64", "int64[pyarrow]"])
def test_nullable_labels_come_back_as_given(dtype):
    X, number = planted(80, 8)
    y = (number > 0).astype(dtype)
    model = KFSClassifier(np.int64(1), alpha=np.float32(0.01), random_state=np.uint8(0)).fit(X, y)
    assert model.classes_.dtype == model.predict(X).dtype == y.dtype.numpy_dtype
    assert model.score(X, y) > 0.7
    with pytest.warns(UserWarning, match="for lack of a target"):
        model.fit(X, y.where(X.c0 > 0))
    assert model.classes_.dtype == y.dtype.numpy_dtype


def test_a_numeric_id_and_a_restated_target_are_set_aside_unless_kept():
    X, y = planted(80, 8)
    X = X.assign(sample_id=y.rank().astype(int) * 3, result=2 * y)
    with pytest.warns(UserWarning, match="can't be selected") as caught:
        model = KFSRegressor(8, random_state=0).fit(X, y)
    assert selected(model) == set(X.columns[:8])
    assert [str(warning.message).split()[1] for warning in caught] == ["'sample_id'", "'result'"]
    with pytest.warns(UserWarning, match="'result'"):
        assert selected(KFSRegressor(1, keep="sample_id").fit(X, y)) == {"sample_id"}


def test_the_number_of_workers_changes_nothing():
    X, y = planted_classes()
    one, two = (KFSClassifier(cv=3, n_jobs=n, random_state=1).fit(X, y) for n in (1, 2))
    np.testing.assert_equal(one.cv_results_, two.cv_results_)
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))


def test_dates_and_ids_in_a_frame_are_set_aside_by_name():
    X, y = planted()
    X["visit"] = pd.date_range("2020-01-01", periods=300)
    with pytest.warns(UserWarning, match="'visit'"):
        model = KFSRegressor(12, random_state=0).fit(X, y)
    assert "visit" not in selected(model)
    assert model.transform(X).shape == (300, 12)


def test_several_numeric_targets_share_a_panel(tmp_path):
    X = noise(300, 15)
    y = pd.DataFrame({"a": 1000 * X.c2 + 5000 + 100 * noise(300, 1, seed=1).c0, "b": X.c8 - X.c11})
    model = KFSRegressor(3, random_state=0).fit(X, y)
    assert selected(model) == {"c2", "c8", "c11"}
    assert model.score(X, y) > 0.98
    model.export(tmp_path / "two.onnx")
    np.testing.assert_allclose(
        Predictor(tmp_path / "two.onnx").predict(X), model.predict(X), rtol=1e-5, atol=1e-5
    )


def test_multilabel(tmp_path):
    X = noise(400, 15)
    y = np.c_[X.c2 > 0, X.c8 + X.c11 > 0.5].astype(int)
    model = KFSClassifier(3, random_state=0).fit(X, y)
    assert selected(model) == {"c2", "c8", "c11"}
    assert model.score(X, y) > 0.9
    model.export(tmp_path / "labels.onnx")
    np.testing.assert_array_equal(Predictor(tmp_path / "labels.onnx").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "bad",
    [
        {"n_features_to_select": 0.5},
        {"alpha": -1},
        {"hidden_layer_sizes": (0,)},
        {"hidden_layer_sizes": "wide"},
        {"cv": 1},
        {"n_jobs": 0},
        {"class_weight": "even"},
        {"scoring": "luck"},
        {"class_weight": {"nobody": 2}},
    ],
)
def test_bad_parameters_are_refused(bad):
    with pytest.raises(ValueError, match=r"must be|Unknown metric|class weights name"):
        KFSClassifier(2).set_params(**bad).fit(*planted_classes(40))
