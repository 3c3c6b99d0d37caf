"""What OrthogonalSelector selects, what it refuses, and how it sits in scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils import ClassifierTags, estimator_checks

from kfs import OrthogonalSelector
from kfs._core.errors import InputError
from kfs._selection.olsr import column_importance

PLANTED = [4, 11, 17]
THREE_CLASSES_IN_TWO_COLUMNS = [
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_readonly_memmap_input",
]


def planted(n=200, d=24, seed=0):
    """Four classes: three have a marker column, and the last has none."""
    y = np.arange(n) % 4
    X = np.random.default_rng(seed).normal(size=(n, d))
    X[:, PLANTED] += 4 * np.eye(4)[y, :3]
    return scale(X), y


def chosen(X, y, k, **parameters):
    return OrthogonalSelector(k, **parameters).fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize("solver", ["auto", "peb"])
@pytest.mark.parametrize("alpha", ["auto", 0])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_finds_planted_columns_among_constants_and_copies(solver, alpha):
    X, y = planted()
    X[:, 0], X[:, 1] = 0.1, 0
    X[:, 3] = X[:, 2]
    X[:, 20] = X[:, 4]
    X[:, 21] = 32 - 1.8 * X[:, 11]
    fit = OrthogonalSelector(3, solver=solver, alpha=alpha).fit(X, y)
    assert fit.get_support(indices=True).tolist() == PLANTED
    assert not fit.components_[[0, 1, 3, 20, 21]].any()
    np.testing.assert_allclose(fit.components_.T @ fit.components_, np.eye(4), atol=1e-10)


def test_finds_planted_columns_in_wide_data():
    assert chosen(*planted(n=60, d=1000), 3) == PLANTED


def test_every_size_is_exact_with_copies_last_and_constants_never():
    X, y = planted()
    X = np.column_stack([np.ones(len(X)), X[:, PLANTED], X[:, 4], X[:, :2]])
    panels = [chosen(X, y, k) for k in range(1, 7)]
    assert [len(panel) for panel in panels] == [1, 2, 3, 4, 5, 6]
    assert panels[-2:] == [[1, 2, 3, 5, 6], [1, 2, 3, 4, 5, 6]]


def test_finds_the_marker_of_a_rare_class():
    y = np.arange(400) < 20
    X = np.random.default_rng(0).normal(size=(400, 20))
    X[:, 7] += 5 * y
    assert chosen(scale(X), y, "auto", random_state=0) == [7]


def test_a_huge_alpha_ends_with_one_row_a_class():
    fit = OrthogonalSelector(3, alpha=1e9).fit(*planted())
    assert fit.stop_reason_ == "tol"
    assert np.sum(np.linalg.norm(fit.components_, axis=1) > 1e-2) == 4


@pytest.mark.parametrize("units", [1e-5, 1, 1e5])
def test_numeric_targets_in_any_units_give_one_panel(units):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 24))
    one = X[:, PLANTED] @ [1, -1, 0.7] + 0.3 * rng.normal(size=150)
    two = np.column_stack([X[:, 4] + X[:, 11], X[:, 17] + 0.3 * rng.normal(size=150)])
    assert chosen(X, units * one, "auto", random_state=0) == PLANTED
    assert chosen(X / units, units * two, 3) == PLANTED
    assert chosen(X, two > 0, 3) == PLANTED


def test_warns_when_units_would_decide_and_a_scaler_cures_it():
    X, y = planted()
    X = X * np.geomspace(1e-6, 1e9, X.shape[1])
    with pytest.warns(UserWarning, match="StandardScaler"):
        OrthogonalSelector(3).fit(X, y)
    assert chosen(StandardScaler().fit_transform(X), y, 3) == PLANTED


def test_auto_keeps_just_the_planted_columns():
    X, y = planted()
    assert chosen(X, y, "auto", random_state=0) == PLANTED
    by_subject = list(GroupKFold(3).split(X, groups=np.arange(len(X)) // 8))
    assert chosen(X, y, "auto", cv=by_subject) == PLANTED


def test_auto_ranks_again_on_each_folds_training_rows():
    rows_seen = []

    class Watched(OrthogonalSelector):
        def _rank(self, X, *rest):
            rows_seen.append(len(X))
            return super()._rank(X, *rest)

    Watched(cv=4, random_state=0).fit(*planted())
    assert rows_seen[:7] == [200] + [100] * 6 and max(rows_seen[1:]) <= 100


def test_auto_names_a_class_with_too_few_rows():
    X, y = planted()
    labels = y.astype(str).astype(object)
    labels[:3] = "rare"
    with pytest.warns(UserWarning, match="'rare' has only 3"):
        OrthogonalSelector(random_state=0).fit(X, labels)
    labels[5] = "alone"
    with pytest.raises(InputError, match="'alone' has only 1"):
        OrthogonalSelector().fit(X, labels)


@pytest.mark.parametrize("alpha", [None, 2.0])
def test_the_command_and_the_estimator_score_columns_alike(alpha):
    X, y = planted()
    X = X.astype(np.float32)
    fit = OrthogonalSelector(3, alpha=alpha or "auto").fit(X, y)
    with_an_absent_class = np.eye(5, dtype=np.float32)[y]
    scores = column_importance(X, with_an_absent_class, alpha)
    np.testing.assert_array_equal(scores, fit.feature_importances_)
    W = fit.components_
    np.testing.assert_allclose(scores, np.linalg.norm(W.T - W.mean(axis=1), axis=0), atol=1e-12)


def test_fewer_columns_than_classes_is_refused_with_both_numbers():
    X, y = planted()
    with pytest.raises(InputError, match=r"3 feature.*4 classes"):
        column_importance(X[:, :3], np.eye(4)[y], None)
    with pytest.raises(InputError, match=r"4 feature.*only 3 without.*4 classes"):
        OrthogonalSelector(1).fit(X[:, [0, 1, 2, 2]], y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_features_to_select": 0}, "is 0, but X has 23"),
        ({"n_features_to_select": 24}, "is 24, but X has 23"),
        ({"n_features_to_select": 0.5}, "n_features_to_select is 0.5"),
        ({"alpha": -1}, "alpha is -1"),
        ({"alpha": np.nan}, "alpha is nan"),
        ({"alpha": "high"}, "alpha is 'high'"),
        ({"fit_scale": "no"}, "True or False"),
        ({"solver": "newton"}, "'auto', 'peb'"),
        ({"tol": -1}, "tol is -1"),
        ({"max_iter": 0}, "max_iter is 0"),
    ],
)
def test_a_bad_parameter_is_named(parameters, message):
    X, y = planted()
    X[:, 0] = 1
    with pytest.raises(InputError, match=message):
        OrthogonalSelector(**parameters).fit(X, y)


def test_bad_data_is_refused():
    X, y = planted()
    with pytest.raises(InputError, match="one class, 'cat'"):
        OrthogonalSelector(2).fit(X, ["cat"] * len(X))
    with pytest.raises(InputError, match="same in every row"):
        OrthogonalSelector(2).fit(X, np.full((len(X), 2), 0.5))
    with pytest.raises(InputError, match="only one class"):
        OrthogonalSelector(2).fit(X, np.array(["a", None] * 100))
    with pytest.raises(InputError, match="toarray"):
        OrthogonalSelector(2).fit(sparse.csr_array(X), y)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks_fail_only_for_fewer_columns_than_classes():
    results = estimator_checks.check_estimator(OrthogonalSelector(1), on_fail=None)
    failed = {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"}
    assert sorted(failed) == THREE_CLASSES_IN_TWO_COLUMNS
    assert all("as many columns as classes" in str(error) for error in failed.values())


@pytest.mark.parametrize("check", THREE_CLASSES_IN_TWO_COLUMNS)
def test_those_checks_pass_with_two_classes(check):
    class AsksForTwoClasses(OrthogonalSelector):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.classifier_tags = ClassifierTags(multi_class=False)
            return tags

    getattr(estimator_checks, check)("OrthogonalSelector", AsksForTwoClasses(1))


def test_keeps_names_through_a_grid_search_and_a_pickle():
    X, y = planted()
    frame = pd.DataFrame(X).add_prefix("p")
    pipeline = make_pipeline(OrthogonalSelector(), LogisticRegression())
    search = GridSearchCV(pipeline, {"orthogonalselector__n_features_to_select": [1, 3]}, cv=2)
    best = pickle.loads(pickle.dumps(search.fit(frame, y).best_estimator_))
    assert best[0].get_feature_names_out().tolist() == ["p4", "p11", "p17"]
    np.testing.assert_array_equal(best[0].transform(frame), X[:, PLANTED])


def test_never_imports_tensorflow():
    script = (
        "import sys, numpy, kfs;"
        "X = numpy.random.default_rng(0).normal(size=(20, 3));"
        "kfs.OrthogonalSelector().fit_transform(X, [0, 1] * 10);"
        "print(sorted({'tensorflow', 'keras'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
