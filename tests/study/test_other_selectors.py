"""Whatever selects in a pipeline works in `evaluate`, or is refused by name."""

import numpy as np
import pytest
from sklearn import feature_selection as fs
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import noise, planted

import kfs
from kfs import KFSClassifier
from kfs._core.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore")
TREES = ExtraTreesRegressor(20, random_state=0)
SELECTORS = [
    fs.SelectKBest(fs.f_regression, k=3),
    fs.SelectPercentile(fs.f_regression, percentile=40),
    fs.SelectFdr(fs.f_regression),
    fs.GenericUnivariateSelect(fs.f_regression, mode="k_best", param=3),
    fs.SelectFromModel(Lasso(0.3)),
    fs.RFE(Ridge(), n_features_to_select=3),
    fs.RFECV(Ridge(), cv=GroupKFold(3)),
    fs.SequentialFeatureSelector(Ridge(), n_features_to_select=3, cv=GroupKFold(2)),
    make_pipeline(fs.SelectKBest(fs.f_regression, k=5), fs.SelectFromModel(TREES, threshold=0.05)),
    make_pipeline(SimpleImputer(), StandardScaler(), fs.SelectFromModel(Lasso(0.3))),
]


def study_of(selector):
    X, y = planted(120, 8)
    X.iloc[::9, 2] = np.nan
    X.index = y.index = [f"s{row}" for row in range(120)]
    facts = {"groups": np.arange(120) // 2, "sample_weight": 1 + np.arange(120) % 2}
    return kfs.evaluate(selector, X, y, cv=2, verbose=False, **facts)


@pytest.mark.parametrize("selector", SELECTORS, ids=lambda each: type(each).__name__)
def test_scikit_learns(selector):
    selected = study_of(selector).selected
    assert {"c1", "c4"} <= set(selected)
    assert selected[0] == "c1"


def test_feature_engines():
    engine = pytest.importorskip("feature_engine.selection")
    for selector in (
        engine.RecursiveFeatureElimination(Ridge(), scoring="r2", cv=2),
        engine.SelectBySingleFeaturePerformance(Ridge(), scoring="r2", cv=2, threshold=0.1),
        engine.SelectByShuffling(Ridge(), scoring="r2", cv=2, threshold=0.05, random_state=0),
        engine.MRMR(method="FCQ", max_features=3, regression=True),
        engine.DropCorrelatedFeatures(),
    ):
        assert {"c1", "c4"} <= set(study_of(selector).selected)


@pytest.mark.parametrize("step", [lambda X: X[:, ::-1], lambda X: X[:, 1:]])
def test_a_step_that_moves_columns_never_reports_others(step):
    moving = FunctionTransformer(lambda X: step(np.asarray(X)))
    try:
        selected = study_of(make_pipeline(moving, fs.SelectKBest(fs.f_regression, k=2))).selected
    except InputError as error:
        assert "unctiontransformer" in str(error).lower()
    else:
        assert selected == ["c1", "c4"]


@pytest.mark.parametrize(
    "wrap", [make_pipeline, lambda model: kfs.StabilitySelector(model, n_resamples=4)]
)
def test_a_wrapped_estimator_keeps_its_covariates_and_model(wrap):
    X = noise(200, 6)
    age = noise(200, 1, 7).c0
    X, y = X.assign(age=age, c0=age + 0.3 * X.c0), age + 0.5 * noise(200, 1, 8).c0 > 0
    model = KFSClassifier(1, covariates=["age"], model="linear", sensitivity=0.9)
    study = kfs.evaluate(wrap(model), X, y, cv=3, verbose=False)
    assert study.conclusion == "confounded"
    assert study.coefficients is not None and "cutoff" in study.to_dict()
