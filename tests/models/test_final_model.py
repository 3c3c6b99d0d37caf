"""The model that ships: outliers, trends and calibration."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score
from support import bare_session, noise

from kfs import KFSClassifier, KFSRegressor
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Classification
from kfs._encoding.training_set import TrainingSet
from kfs._models.final_model import fit_models


def line(n_rows, seed, jitter=0.1):
    X = noise(n_rows, 6, seed)
    return X, 2 * X.c0 + X.c1 + jitter * noise(n_rows, 1, seed + 1).c0


def slope(y, chances):
    return LogisticRegression(C=1e6).fit(logit(chances)[:, None], y).coef_.item()


@pytest.mark.parametrize("outlier", [50, -1e6])
def test_an_outlier_in_training_or_in_new_rows_does_not_wreck_a_regression(outlier):
    (X, y), (new, truth) = line(200, 0), line(200, 2)
    X.loc[0, "c0"], new.loc[0, "c0"], new.loc[1, "c1"] = outlier, outlier, 1e4
    assert r2_score(truth, KFSRegressor(2, random_state=0).fit(X, y).predict(new)) > 0.93


def test_a_clean_trend_goes_on_beyond_the_training_range_in_every_form(tmp_path):
    X, y = line(200, 0)
    X.loc[::10, "c1"] = np.nan
    model = KFSRegressor(2, random_state=0).fit(X, y)
    far = (0 * X[1:5]).assign(c0=[-9.0, -6, 6, 9])
    np.testing.assert_allclose(model.predict(far), 2 * far.c0, rtol=0.05)
    model.export(tmp_path / "line.onnx")
    for rows in (far, X):
        from_onnx = bare_session(tmp_path / "line.onnx")[0](rows)["prediction"][:, 0]
        from_keras = model.to_keras()(model.transform(rows))[:, 0]
        np.testing.assert_allclose([from_onnx, from_keras], [model.predict(rows)] * 2, atol=1e-4)


def test_a_long_tail_is_no_outlier():
    X = np.exp(1.5 * noise(600, 4))
    y = X.c0 + X.c1 + 0.3 * noise(600, 1, seed=1).c0
    assert KFSRegressor(2, random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.98


def test_noise_gives_the_class_frequencies_however_many_columns_were_tried():
    new, y = noise(500, 2000, seed=9), np.arange(100) < 30
    fits = [
        KFSClassifier(10, random_state=seed).fit(noise(100, 2000, seed), y) for seed in range(4)
    ]
    chances = np.concatenate([model.predict_proba(new)[:, 1] for model in fits])
    assert np.abs(chances - 0.3).mean() < 0.04
    truth = np.arange(len(chances)) % 10 < 3
    assert log_loss(truth, chances) < 1.02 * log_loss(truth, 0 * chances + 0.3)


@pytest.mark.parametrize(("n_rows", "n_columns", "repeats"), [(100, 2000, 8), (1000, 20, 1)])
def test_the_calibration_slope_is_about_one(n_rows, n_columns, repeats):
    truths, chances = [], []
    for seed in range(repeats):
        X, rng = noise(n_rows + 1000, n_columns, seed), np.random.default_rng(seed + 50)
        y = rng.random(len(X)) < expit(2 * X.iloc[:, :3].sum(axis=1))
        model = KFSClassifier(5, random_state=seed).fit(X[:n_rows], y[:n_rows])
        truths.append(y[n_rows:])
        chances.append(model.predict_proba(X[n_rows:])[:, 1])
    assert 0.8 < slope(np.concatenate(truths), np.concatenate(chances)) < 1.25


def test_repeated_rows_of_a_subject_do_not_make_it_sure():
    subject = np.repeat(np.arange(40), 8)
    X = noise(40, 10).iloc[subject] + 0.05 * noise(320, 10, seed=1).to_numpy()
    model = KFSClassifier(5, random_state=0).fit(X, subject % 2, groups=subject)
    assert np.abs(model.predict_proba(noise(500, 10, seed=2))[:, 1] - 0.5).mean() < 0.1


def test_rare_positives_get_their_columns_and_their_frequency():
    X, rng = noise(6000, 20), np.random.default_rng(1)
    y = rng.random(6000) < expit(X.c0 + X.c1 + X.c2 - 4.3)
    model = KFSClassifier(cv=3, random_state=0).fit(X[:1500], y[:1500])
    assert {"c0", "c1", "c2"} <= set(model.get_feature_names_out())
    assert model.predict_proba(X[1500:])[:, 1].mean() == pytest.approx(y.mean(), rel=0.25)


@pytest.mark.parametrize("model", ["network", "linear"])
def test_rows_in_time_that_hold_one_class_give_that_class(model):
    X, target = noise(60, 3).to_numpy(), Classification(np.arange(60) // 40, ("y",), (0, 1))
    data = Dataset(X, tuple("abc"), target, time=np.arange(60.0))
    settings = Settings(FeatureGroups.resolve(data.names, ()), "accuracy", model=model)
    (fitted,) = fit_models(
        TrainingSet.of(data, np.arange(40), settings), [np.arange(2)], settings, 0
    )
    assert (fitted.predict(X[:, :2])[:, 0] > 0.9).all()


def test_given_hidden_sizes_are_those_that_ship():
    model = KFSRegressor(2, hidden_layer_sizes=(7, 3), random_state=0).fit(*line(100, 0))
    assert [layer.units for layer in model.to_keras().layers if hasattr(layer, "units")] == [
        7,
        3,
        1,
    ]


def test_a_model_on_many_useless_columns_keeps_up_with_logistic_regression():
    X = noise(25_000, 200).to_numpy()
    y = X[:, :5].sum(axis=1) + np.random.default_rng(1).normal(size=len(X)) > 0
    ours, theirs = (
        model.fit(X[:20_000], y[:20_000]).score(X[20_000:], y[20_000:])
        for model in (KFSClassifier(200, random_state=0), LogisticRegression())
    )
    assert ours > theirs - 0.015
