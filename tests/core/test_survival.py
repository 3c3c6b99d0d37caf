"""Cox's loss, the concordance index, and selection for survival."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from support import bare_session, noise, run, selected, trained

from kfs import KFSSurvival
from kfs._core.targets.survival import Survival, concordance
from kfs._evidence.survival import hazard_ratio, hazard_steps


def cohort(n_rows=400, n_columns=20, seed=0):
    X, rng = noise(n_rows, n_columns, seed), np.random.default_rng(seed + 1)
    lifetime, follow_up = rng.exponential(np.exp(X.c3 - X.c1)), rng.exponential(2, n_rows)
    return X, lifetime <= follow_up, np.ceil(10 * np.minimum(lifetime, follow_up))  # many ties


def test_the_gradient_of_the_loss_matches_statsmodels_with_ties():
    X, event, time = cohort(80, 4)
    coefficients = np.array([0.5, -1.0, 0.2, 0.7])
    reference = PHReg(time, X, status=event, ties="efron")
    risk, y = tf.constant(X.to_numpy() @ coefficients), tf.constant(np.c_[event, time])
    ones = tf.ones_like(risk)
    gradient = Survival.output_gradient(keras.ops, risk[:, None], y, ones[:, None]).numpy()[:, 0]
    np.testing.assert_allclose(gradient @ X, -reference.score(coefficients))


def test_the_baseline_hazard_follows_kaplan_meier_under_heavy_ties():
    truth, ones = noise(2000, 1).c0.to_numpy(), np.ones(2000)
    life = np.ceil(np.random.default_rng(1).exponential(np.exp(-truth)))
    event, time = life <= 4, life.clip(max=4)
    observed = SurvfuncRight(time, event).surv_prob
    for risks, tolerance in ((0 * ones, 1e-6), (truth, 0.01)):
        cumulative = np.cumsum(hazard_steps(event, time, risks, ones)[1])
        curve = np.exp(-np.outer(np.exp(risks), cumulative)).mean(axis=0)
        np.testing.assert_allclose(curve, observed, atol=tolerance)


def test_the_hazard_ratio_is_efrons_and_survives_a_subject_censored_first():
    X, event, time = map(np.asarray, cohort(200, 4))
    is_high, subjects = X[:, 1] > 0, np.arange(200) // 2
    outcomes = np.c_[event, np.ceil(time / 5)]
    peer = PHReg(outcomes[:, 1], is_high[:, None] * 1.0, event, ties="efron").fit()
    got = hazard_ratio(outcomes, is_high, None)
    np.testing.assert_allclose(
        [got.value, *got.interval], np.exp([*peer.params, *peer.conf_int()[0]]), rtol=1e-5
    )

    # A subject's two rows are copies here, so they tell no more than one would.
    outcomes = np.c_[event, time + np.arange(200) / 1000][2 * subjects]
    outcomes[:2], is_high = 0, is_high[2 * subjects]
    once, twice = (
        hazard_ratio(outcomes[::2], is_high[::2], None),
        hazard_ratio(outcomes, is_high, subjects),
    )
    np.testing.assert_allclose(twice.interval, once.interval, rtol=0.08)


@given(seed=st.integers(0, 1000), n=st.sampled_from([2, 30, 1200]))
def test_concordance_matches_its_definition(seed, n):
    rng = np.random.default_rng(seed)
    event, time, risk = (
        rng.integers(2, size=n),
        rng.integers(2 + seed % 12, size=n),
        rng.integers(9, size=n),
    )
    outlives = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    known = outlives & (event[:, None] == 1)
    right = (risk[:, None] > risk) + 0.5 * (risk[:, None] == risk)
    expected = right[known].mean() if known.any() else np.nan
    np.testing.assert_allclose(concordance(event, time, risk, None), expected)


def test_the_hazards_columns_are_found_and_exported(tmp_path):
    X, event, time = cohort()
    model = KFSSurvival(2, random_state=0).fit(X, np.rec.fromarrays([event, time]))
    assert selected(model) == {"c1", "c3"}
    X, event, time = cohort(seed=7)
    best_possible = concordance(event, time, (X.c1 - X.c3).to_numpy(), None)
    assert model.score(X, np.c_[event, time]) > best_possible - 0.02
    model.export(tmp_path / "risk.onnx")
    got = bare_session(tmp_path / "risk.onnx")[0](X)["prediction"][:, 0]
    np.testing.assert_allclose(got, model.predict(X), atol=1e-5)


def test_time_before_event_is_refused():
    X, event, time = cohort(50)
    with pytest.raises(ValueError, match="time comes second"):
        KFSSurvival(2).fit(X, np.c_[time, event])


def test_survival_on_the_command_line(workdir):
    X, event, time = cohort()
    X.assign(days=time, died=event.astype(int)).to_csv("cohort.csv", index=False)
    result = trained("cohort.csv --duration days --event died -k 2 --cv 3")
    assert set(result["selected"]) == {"c1", "c3"}
    assert result["score"]["metric"] == "concordance"
    assert 0.7 < result["score"]["mean"] < 0.9
    run("kfs-export run -o risk.onnx")
    assert len(run("kfs-predict risk.onnx cohort.csv").stdout.splitlines()) == 401
