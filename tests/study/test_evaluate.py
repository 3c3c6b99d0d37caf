"""`kfs.evaluate` and its `Study`, beside the command that shares them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest, f_regression
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import GroupKFold, LeaveOneOut, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from support import ROOT, bare_session, noise, planted, planted_classes, record, run, trained

import kfs
from kfs import KFSClassifier, KFSRegressor, KFSSurvival, Study, UnsupervisedSelector
from kfs._crossval import workers

pytestmark = pytest.mark.usefixtures("workdir")
PLANTED = {"c1", "c4", "c7"}


def evaluate(*arguments, **options):
    return kfs.evaluate(*arguments, **{"cv": 2, "verbose": False} | options)


def linear(k=3):
    return KFSRegressor(k, model="linear")


@pytest.mark.parametrize(
    ("estimator", "flags", "target"),
    [
        (KFSClassifier(2), "--target label", "label"),
        (KFSRegressor(), "--target amount", "amount"),
        (KFSClassifier(2), "--target p,q", ["p", "q"]),
        (KFSSurvival(2), "--event p --duration days", ["p", "days"]),
        (UnsupervisedSelector(2), "--unsupervised", []),
        (kfs.OrthogonalSelector(2), "--target label --method orthogonal", "label"),
    ],
    ids=["classes", "auto", "multilabel", "survival", "none", "orthogonal"],
)
def test_the_command_and_python_agree(estimator, flags, target):
    X, amount = planted(100, 8)
    jitter = noise(100, 3, seed=2)
    targets = pd.DataFrame({"amount": amount, "days": np.exp(jitter.c0 - X.c4)})
    targets = targets.assign(label=np.where(amount > 0, "sick", "well"))
    targets = targets.assign(p=(X.c1 > jitter.c1) * 1, q=(X.c4 > jitter.c2) * 1)
    X.join(targets[target]).round(4).to_csv("table.csv", index=False)
    size = estimator.n_features_to_select
    result, table = (
        trained(f"table.csv {flags} -k {size} --cv 2 --seed 3"),
        pd.read_csv("table.csv"),
    )
    study = evaluate(estimator, table[list(X)], table[target] if target else None, random_state=3)
    keys = ("selected", "score", "baselines", "verdict", "conclusion", "split")
    assert {key: study.to_dict()[key] for key in keys} == {key: result[key] for key in keys}
    assert not hasattr(estimator, "support_") and estimator.random_state is None


@pytest.fixture(scope="module")
def classes():
    X, y = planted_classes(120, 8)
    X = X.rename(columns={"c1": "=c1"}).set_axis([f"s{row:03}" for row in range(120)])
    y = pd.Categorical(np.where(y == "sick", "NA", "007"))
    return X, y, evaluate(KFSClassifier(3), X, y)


def test_a_study_holds_frames_and_a_fitted_estimator(classes):
    X, y, study = classes
    assert (study.conclusion, study.selected) == ("signal", ["=c1", "c4", "c7"])
    assert list(study.features.feature) == study.selected and study.features.above_noise.all()
    held = study.predictions
    assert (list(held.id), list(held.truth)) == (list(X.index), list(y))
    accuracy = (held.prediction == held.truth).groupby(held.fold).mean().mean()
    scores = study.scores.set_index(["model", "metric"])
    assert scores.loc[("panel", "accuracy"), "mean"] == pytest.approx(accuracy)
    assert scores.loc[("chance", "roc_auc"), "lead_low"] > 0
    alone = KFSClassifier(3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(study.estimator.predict_proba(X), alone.predict_proba(X))
    assert repr(study).startswith(study.verdict[0]) and len(repr(study).splitlines()) <= 24
    assert study._repr_html_().startswith("<iframe")
    assert pickle.loads(pickle.dumps(study)).to_dict() == study.to_dict()


def test_a_saved_study_is_a_run_folder_and_loads_whole(classes):
    X, _, study = classes
    study.save("run")
    loaded = Study.load("run")
    assert loaded.to_dict() == study.to_dict() == record()
    for frame in ("features", "predictions", "scores"):
        pd.testing.assert_frame_equal(
            getattr(loaded, frame), getattr(study, frame), check_dtype=False, atol=1e-6
        )
    expected = study.estimator.predict_proba(X)
    np.testing.assert_array_equal(loaded.estimator.predict_proba(X.iloc[:, ::-1]), expected)
    run("kfs-export run -o command.onnx")
    loaded.export("python.onnx")
    for path in ("command.onnx", "python.onnx"):
        np.testing.assert_allclose(bare_session(path)[0](X)["probabilities"], expected, atol=1e-5)
    with Path("run/features.csv").open("a") as file:
        file.write("my note\n")
    with pytest.raises(ValueError, match="changed after kfs wrote it"):
        study.save("run", overwrite=True)


@pytest.mark.parametrize("folder", sorted(ROOT.glob("models/format*")), ids=lambda p: p.name)
def test_every_released_run_folder_loads(folder):
    study, sample = Study.load(folder / "run"), pd.read_csv(folder / "sample.csv")
    expected = pd.read_csv(folder / "predictions.csv").filter(like="probability")
    assert study.to_dict() == record(folder / "run") and study.verdict[
        0
    ] in study._repr_html_().replace("&amp;#x27;", "'")
    assert list(study.features.feature) == study.selected and study.scores["mean"][0] > 0.9
    np.testing.assert_allclose(study.estimator.predict_proba(sample), expected, atol=1e-5)
    study.save("again")
    np.testing.assert_allclose(
        Study.load("again").estimator.predict_proba(sample), expected, atol=1e-5
    )


def test_a_folder_resumes_and_refuses_another_study(monkeypatch, capsys):
    X, y = planted(100, 8)
    first = evaluate(linear(), X, y, folder="run", verbose=True)
    assert "Folds and final model: 3/3" in capsys.readouterr().err
    monkeypatch.setattr(workers, "perform", None)
    assert evaluate(linear(), X, y, folder="run", n_jobs=2).to_dict() == first.to_dict() == record()
    with pytest.raises(ValueError, match="n_features_to_select was 3, now 2"):
        evaluate(linear(2), X, y, folder="run")


@pytest.mark.parametrize(
    "selector",
    [
        SelectKBest(f_regression, k=3),
        RFE(LinearRegression(), n_features_to_select=3),
        make_pipeline(StandardScaler(), SelectFromModel(Lasso(0.5))),
        make_pipeline(
            make_column_transformer(
                (OrdinalEncoder(), ["site"]), (StandardScaler(), ["c7", "c4", "c1"])
            ),
            SelectKBest(f_regression, k=3),
        ),
    ],
    ids=["filter", "wrapper", "embedded", "text"],
)
def test_any_selector_can_be_studied(selector):
    X, y = planted(120, 8)
    X = X.assign(site=["north", "south"] * 60, restated=1.8 * y + 32)
    X.loc[::9, "c0"] = np.nan
    study = evaluate(selector, X, y)
    assert (set(study.selected), study.conclusion) == (PLANTED, "signal")
    assert study.estimator.score(X, y) > 0.95


def test_a_selector_chooses_inside_the_folds():
    """Chosen on all rows, ten of 2,000 useless columns would seem to predict."""
    study = evaluate(SelectKBest(k=10), noise(60, 2000).to_numpy(), np.arange(60) % 2, cv=3)
    assert study.conclusion == "no signal"


def test_a_linear_model_has_its_equation_and_rows_without_a_target_are_left_out():
    X, y = planted(150, 8)
    y = (y + 20).where(X.index % 10 > 0, -99).where(X.index != 1)
    study = evaluate(linear(), X, y)
    assert len(study.predictions) == 134 and study.predictions.row[0] == 3
    model = study.estimator
    np.testing.assert_allclose(model.coef_, [3, -2, 1.2], atol=0.1)
    np.testing.assert_allclose(
        model.transform(X) @ model.coef_ + model.intercept_, model.predict(X), rtol=1e-5
    )
    assert list(study.coefficients.term) == ["intercept", "c1", "c4", "c7"]


def test_the_split_that_is_given_wins():
    X, y = planted(120, 8)
    subjects, days = np.arange(120) // 4, pd.date_range("2024-01-01", periods=120)[::-1]
    by_subject = evaluate(linear(), X, y, groups=subjects, cv=GroupKFold(3))
    assert by_subject.predictions.groupby(subjects).fold.nunique().max() == 1
    assert by_subject.to_dict()["split"]["n_subjects"] == 30
    assert evaluate(linear(), X, y, time=days).predictions.row.max() == 80
    assert evaluate(linear(), X, y, cv=TimeSeriesSplit(2)).to_dict()["split"]["by"] == "time"


@pytest.mark.parametrize(
    ("estimator", "options", "words"),
    [
        (LinearRegression(), {}, "selects no columns"),
        (linear(), {"cv": LeaveOneOut()}, "single row"),
        (linear(), {"fdr": 0.1}, "Leave out the number"),
        (linear(), {"stability": 1}, "stability is 1"),
        (linear(), {"allow": "c99"}, "'c99' in allow"),
        (linear(), {"time": [1, 2]}, "X has 40 rows, and time has 2"),
        (linear(), {"prevalence": 0.1}, "two classes"),
        (linear(), {"scoring": lambda estimator, X, y: 0}, "make_scorer"),
    ],
)
def test_what_cannot_be_studied_is_refused(estimator, options, words):
    with pytest.raises(ValueError, match=words):
        evaluate(estimator, *planted(40, 8), **options)
