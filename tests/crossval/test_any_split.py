"""A split may change the score. It never costs the model, and the score always makes sense."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from support import noise, planted, record, run, save_table

import kfs
from kfs import KFSClassifier, KFSRegressor, Study
from kfs._core.errors import InputError


def firms():
    """Eight firms whose levels lie far apart, so that R² within a fold would be absurd."""
    firm, X = np.repeat(np.arange(8), 15), noise(120, 4)
    X["c0"] = 0.1 * X.c0 + firm
    return X, X.c0 + np.array([0.4, -0.5, 0.3, 0.6, -0.4, 0.2, -0.6, 0.1])[firm], firm


def test_r2_pools_the_folds_against_their_training_means(workdir):
    X, y, firm = firms()
    model = KFSRegressor(1, model="linear")
    kfs.evaluate(model, X, y, groups=firm, cv=8, folder="run", verbose=False)
    study = Study.load("run")
    table, result = study.predictions, study.to_dict()
    means = [y[table.fold != fold].mean() for fold in table.fold]
    np.testing.assert_allclose(table.chance, means, rtol=1e-4)
    expected = 1 - np.sum((table.truth - table.prediction) ** 2) / np.sum(
        (table.truth - means) ** 2
    )
    assert result["score"]["mean"] == pytest.approx(expected, abs=1e-5)
    assert expected > 0.9 and f"r2 {expected:.3f}" in study.verdict[0]
    assert study.scores["mean"][0] == pytest.approx(expected, abs=1e-5)
    assert result["baselines"]["chance"]["mean"] == pytest.approx(0, abs=1e-6)
    assert result["curve"][0]["score"]["mean"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("family", ["robust", "positive", "count"])
def test_chance_is_zero_in_every_family(family):
    X, y, firm = firms()
    model = KFSRegressor(1, model="linear", family=family)
    amounts = np.random.default_rng(0).poisson(5 * np.exp(y / 3))
    result = kfs.evaluate(model, X, amounts, groups=firm, verbose=False).to_dict()
    assert result["baselines"]["chance"]["mean"] == pytest.approx(0, abs=1e-6)
    assert result["score"]["mean"] > 0.5


def test_an_order_in_time_leaves_the_shipped_model_as_it_is():
    X, y = planted(150, 8)
    y += np.linspace(0, 6, 150)
    model = KFSRegressor(random_state=0)
    in_time = kfs.evaluate(model, X, y, time=np.arange(150), verbose=False).estimator
    np.testing.assert_allclose(
        in_time.predict(X), model.fit(X, y, groups=range(150)).predict(X), atol=1e-4
    )


def test_five_sites_are_not_five_observations():
    X, number = planted(900, 200)
    y, site = number + 2 * noise(900, 1, seed=7).c0 > 0, np.arange(450) % 5
    model = KFSClassifier(5, random_state=0).fit(X[:450], y[:450], groups=site)
    assert np.ptp(model.predict_proba(X[450:])[:, 1]) > 0.8
    assert recall_score(y[450:], model.predict(X[450:]), average=None).min() > 0.75


@pytest.mark.parametrize(
    ("given", "cv", "words"),
    [
        ({"groups": np.arange(60) % 12}, KFold(3), "12 subject.* on both sides"),
        ({"time": np.arange(60)}, KFold(3), "after its test rows"),
        ({"time": -np.arange(60)}, TimeSeriesSplit(3), "after its test rows"),
        ({"time": np.arange(60), "groups": np.arange(60) % 6}, GroupKFold(3), "after its test"),
    ],
)
def test_folds_that_ignore_the_subjects_or_the_times_are_refused(given, cv, words):
    with pytest.raises(InputError, match=words):
        kfs.evaluate(KFSRegressor(2), *planted(60), cv=cv, **given)


def test_intervals_from_a_start_to_a_stop_are_refused(workdir):
    stop = np.random.default_rng(0).uniform(5, 15, (40, 3)).cumsum(axis=1).round(2)
    table = noise(120, 3).assign(since=np.c_[np.zeros(40), stop[:, :2]].ravel(), until=stop.ravel())
    table.assign(died=(np.arange(120) % 6 == 5) * 1).to_csv("table.csv", index=False)
    said = run("kfs-train table.csv --duration until --event died -k 2", 2).stderr
    assert "from 'since' to 'until'" in " ".join(said.split())


def test_each_guess_names_the_flag_that_overrules_it(workdir):
    X, y, firm = firms()
    save_table(X, y, subject=firm, twice=2 * y, rank=pd.Series(y).rank().astype(int)[::-1].values)
    command = "kfs-train table.csv --target label -k 1 --model linear -o run --overwrite"
    said = " ".join(run(command).output.split())
    flags = ["--independent-rows", "--allow twice", "--allow subject", "--allow rank"]
    assert all(f"{flag} overrules that" in said for flag in flags)
    assert "overrules" not in run(f"{command} {' '.join(flags)}").output
    assert (record()["split"]["by"], record()["n_features"]) == ("rows", 7)
