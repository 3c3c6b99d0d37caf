"""q-values, covariates and survival curves, from Python."""

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from support import noise, planted, selected

from kfs import KFSClassifier, KFSRegressor, KFSSurvival, StabilitySelector


def test_q_values_pass_the_planted_columns_and_not_their_echo():
    X, y = planted(200, 15)
    X["echo"] = X.c1 + 0.6 * noise(200, 1, seed=3).c0
    found = StabilitySelector(fdr=0.1, n_resamples=10, random_state=0).fit(X, y)
    assert set(X.columns[np.argsort(found.q_values_)[:3]]) == {"c1", "c4", "c7"} <= selected(found)
    assert "echo" not in selected(found)
    assert len(selected(found)) <= 4  # an FDR allows a false column now and then
    assert list(found.get_support()) == list(found.q_values_ <= 0.1)
    assert selected(found.estimator_) == selected(found)


def test_q_values_see_an_interaction():
    X = noise(500, 12)
    found = StabilitySelector(fdr=0.1, n_resamples=8, random_state=0).fit(X, X.c2 * X.c5 > 0)
    assert selected(found) == {"c2", "c5"}


@pytest.mark.filterwarnings("ignore:No features were selected")
@pytest.mark.parametrize("n_columns", [12, 400])
def test_noise_passes_no_more_often_than_the_level(n_columns):
    """A ranking by correlation is the steadiest there is, so it is the hardest case."""
    inner, n_passing = SelectKBest(f_regression, k=1), 0
    for seed in range(40):
        X = noise(60, n_columns + 1, seed).to_numpy()
        found = StabilitySelector(inner, fdr=0.2, n_resamples=10, random_state=seed)
        n_passing += found.fit(X[:, 1:], X[:, 0]).get_support().any()
    assert 1 <= n_passing <= 8


def test_the_panel_adds_to_its_covariates():
    X = noise(120, 2000).rename(columns={"c0": "age"})
    X.iloc[:, 1:31] = 0.5 * X.iloc[:, 1:31].add(2 * X.age, axis=0)
    y = 2 * X.age + X.c99 + 0.5 * noise(120, 1, seed=1).c0
    model = KFSRegressor(1, covariates=["age"], random_state=0).fit(X, y)
    assert selected(model) == {"age", "c99"}
    with pytest.raises(ValueError, match="Choose k from 1 to 2"):
        KFSRegressor(3, covariates="age").fit(X.iloc[:, :3], y)


def test_survival_probabilities_follow_the_true_curves():
    rng, X = np.random.default_rng(0), noise(600, 4)
    lifetime, follow_up = rng.exponential(np.exp(-X.c2)), rng.exponential(3, 600)
    y = np.c_[lifetime < follow_up, np.minimum(lifetime, follow_up)]
    model, times = KFSSurvival(1, random_state=0).fit(X, y), [0, 0.3, 1, 2]
    truth = np.exp(-np.outer(np.exp(X.c2), times))
    assert np.abs(model.predict_survival(X, times) - truth).mean() < 0.03
    with pytest.raises(ValueError, match="times must be"):
        model.predict_survival(X, [-1])
    with pytest.warns(UserWarning, match="far outside the training range in 'c2'"):
        model.predict(100 * X)


@pytest.mark.parametrize("bad", [{"pos_label": "c"}, {"sensitivity": 1.5}, {"covariates": ["no"]}])
def test_bad_parameters_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        KFSClassifier(1, **bad).fit(noise(20, 3), ["a", "b"] * 10)
