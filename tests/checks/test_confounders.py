import numpy as np
import pandas as pd
import pytest
from checks.tables import counts, dataset, noise
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kfs._checks.confounders import TOTALS, confounder_outputs, find_confounders
from kfs._core.counts import as_counts
from kfs._core.dataset import Annotation
from kfs._core.targets import Multilabel, Survival


def against_confounders(data):
    """With three columns by the F-test as the panel."""
    splits = list(KFold(5, shuffle=True, random_state=0).split(data.X))
    model = make_pipeline(SelectKBest(k=3), StandardScaler(), LogisticRegression())
    y = data.target.values
    panel = [model.fit(data.X[a], y[a]).predict_proba(data.X[b]) for a, b in splits]
    return confounder_outputs(data, find_confounders(data), splits, panel), splits


@pytest.mark.filterwarnings("ignore")  # the F-test's, of constant columns
@pytest.mark.parametrize(("level", "is_normalised"), [(4, False), (-1, False), (-1, True)])
def test_a_panel_that_measures_depth_adds_nothing(rng, level, is_normalised):
    ill = np.arange(200) % 2
    data = dataset(counts(rng, (1 + ill) * rng.lognormal(0, 0.25, 200), level), ill)
    data = as_counts(data, ()) if is_normalised else data
    assert list(find_confounders(data)) == [TOTALS]
    found, splits = against_confounders(data)
    assert not found.adds
    assert roc_auc_score(ill[splits[0][1]], found.outputs[0][:, 1]) > 0.8


@pytest.mark.parametrize("is_normalised", [False, True])
def test_an_abundant_marker_is_not_depth(rng, is_normalised):
    ill = np.arange(120) % 2
    X = counts(rng, rng.lognormal(0, 0.1, 120), 2, 30).assign(m1=rng.poisson(5 + 900 * ill))
    data = as_counts(dataset(X, ill), ()) if is_normalised else dataset(X, ill)
    assert not find_confounders(data) or against_confounders(data)[0].adds


def test_only_amounts_have_a_depth(rng):
    ill = np.arange(200) % 2
    ratings = (noise(rng, 200, 30).add(ill + 2, axis=0)).round().clip(0, 4)
    assert not find_confounders(dataset(ratings, ill))
    assert not find_confounders(dataset(noise(rng, 200, 200).add(ill + 9, axis=0), ill))
    intensities = np.exp((0.3 * noise(rng, 200, 200) + rng.normal(size=200)).add(ill, axis=0))
    assert list(find_confounders(dataset(intensities, ill))) == [TOTALS]


def test_a_weak_panel_adds_to_age_unless_it_measures_age(rng):
    X, age = noise(rng, 400, 20), rng.normal(size=400)
    ill = 1.5 * age + 0.8 * X.m1 + rng.normal(size=400) > 0
    beside = {"age": Annotation("number", 60 + 10 * age)}
    assert against_confounders(dataset(X, ill, annotations=beside))[0].adds
    echoes = (0.5 * noise(rng, 400, 20)).add(age, axis=0)
    assert not against_confounders(dataset(echoes, ill, annotations=beside))[0].adds


def test_a_batch_confounds_where_a_coding_only_restates(rng):
    ill = np.arange(100) % 2
    beside = {
        "sequencing_batch": Annotation("category", ill * 1.0),
        "diagnosis": Annotation("category", 1.0 - ill),
        "stage": Annotation("number", ill * rng.integers(1, 4, 100).astype(float)),
        "score": Annotation("number", (2 * ill - 1) * np.abs(rng.normal(size=100))),
        "height": Annotation("number", rng.normal(size=100)),
    }
    data = dataset(noise(rng, 100, 20).add(ill, axis=0), ill, annotations=beside)
    assert list(find_confounders(data)) == ["sequencing_batch"]
    assert not against_confounders(data)[0].adds


@pytest.mark.parametrize("kind", ["number", "survival", "labels"])
def test_other_targets(rng, kind):
    age, own = rng.normal(size=(2, 300))
    hidden = age + own + 0.5 * rng.normal(size=300)
    target, width = {
        "number": (100 + 10 * hidden, 1),
        "survival": (Survival(np.c_[rng.random(300) < 0.7, np.exp(-hidden)], ("e", "t")), 1),
        "labels": (Multilabel(np.c_[hidden > 0, hidden > 1].astype(float), ("a", "b")), 2),
    }[kind]
    beside = {"age": Annotation("number", pd.Series(age).mask(np.arange(300) < 5).to_numpy())}
    data = dataset(noise(rng, 300, 5), target, annotations=beside)
    splits, confounders = list(KFold(5).split(age)), find_confounders(data)
    for score, adds in ((own, True), (age, False)):
        panel = [data.target.head(np.tile(score[test, None], width)) for _, test in splits]
        found = confounder_outputs(data, confounders, splits, panel)
        assert found.adds == adds
        assert found.outputs[0].shape == (60, width)
        assert np.corrcoef(found.outputs[0][:, 0], age[:60])[0, 1] > 0.7


def test_ages_minutes_and_flags_have_no_total(rng):
    minutes = rng.poisson(40, 150)
    flags = (noise(rng, 150, 30).add(minutes / 10 - 4, axis=0) > 0).astype(int)
    X = flags.assign(age=rng.integers(20, 80, 150), minutes=minutes)
    assert not find_confounders(dataset(X, minutes + rng.normal(size=150)))


@pytest.mark.parametrize("controls", [np.nan, 0.0])
def test_a_stage_that_only_some_cases_have_is_no_confounder(rng, controls):
    ill = np.arange(300) % 2
    stage = np.where(ill & (rng.random(300) < 0.6), rng.integers(1, 5, 300), controls)
    beside = {"ajcc": Annotation("category", stage)}
    assert not find_confounders(dataset(noise(rng, 300, 5), ill, annotations=beside))


def test_a_copy_of_age_adds_nothing_to_a_narrow_band_of_it(rng):
    age = rng.uniform(20, 80, 1500)
    ill = rng.logistic(size=1500) < np.where(abs(age - 50) < 6, 2, -2)
    data = dataset(noise(rng, 1500, 3), ill, annotations={"age": Annotation("number", age)})
    splits, copy = list(KFold(5).split(age)), age + rng.normal(size=1500)
    chances = np.where(abs(copy - 50) < 6, 0.85, 0.15)
    panel = [np.c_[1 - chances[test], chances[test]] for _, test in splits]
    assert not confounder_outputs(data, find_confounders(data), splits, panel).adds
