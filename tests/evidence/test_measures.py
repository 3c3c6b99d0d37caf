"""The measures of held-out predictions, each against another library's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from dcurves import dca
from lifelines import KaplanMeierFitter
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.held_out import HeldOut
from kfs._core.targets import Classification, Regression, Survival
from kfs._evidence.censoring import kaplan_meier
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.curves import decision_curve
from kfs._evidence.measures import measures
from kfs._evidence.metrics import score


def held_out(target, outputs, **facts):
    return HeldOut(target, target.values, outputs, **{"weights": np.ones(len(outputs))} | facts)


def two_classes(n_rows=400, **facts):
    """The model is too sure, and too fond of the positive class."""
    rng = np.random.default_rng(0)
    odds = 1.5 * rng.standard_normal(n_rows) - 0.5
    y, chance = (rng.random(n_rows) < expit(odds)).astype(int), expit(2 * odds + 1)
    target = Classification(y, ("y",), ("well", "ill"), positive=1)
    return held_out(target, np.c_[1 - chance, chance], **facts), y, chance


def test_rates_follow_the_cutoff_and_have_wilsons_intervals():
    held, y, chance = two_classes(cutoffs=np.full(400, 0.2))
    (tn, fp), (fn, tp) = metrics.confusion_matrix(y, chance >= 0.2)
    found = measures(held)
    counts = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for name, (right, wrong) in counts.items():
        expected = stats.binomtest(right, right + wrong)
        assert found[name].value == pytest.approx(expected.statistic)
        assert found[name].interval == pytest.approx(expected.proportion_ci(method="wilson"))


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "f1", "roc_auc"])
def test_scores_of_labels_follow_the_cutoff_and_others_do_not(name):
    held, y, chance = two_classes()
    data = Dataset(np.zeros((400, 1)), ("x",), held.target)
    expected = getattr(metrics, f"{name}_score")(y, chance if name == "roc_auc" else chance >= 0.1)
    assert score(name, data, np.arange(400), held.outputs, 0.1) == pytest.approx(expected)


def test_predictive_values_at_a_prevalence_are_those_of_a_cohort_that_has_it():
    held, y, chance = two_classes()
    weights = np.where(y, 0.02 / y.mean(), 0.98 / (1 - y.mean()))
    found = measures(held, prevalence=0.02)
    for name, label in (("ppv", 1), ("npv", 0)):
        expected = metrics.precision_score(y, chance > 0.5, pos_label=label, sample_weight=weights)
        assert found[name].value == pytest.approx(expected)

    def ppv(cases, controls, axis):
        return 1 / (1 + 49 * controls.mean(axis) / cases.mean(axis))

    expected = stats.bootstrap((chance[y == 1] > 0.5, chance[y == 0] > 0.5), ppv, rng=0)
    assert found["ppv"].interval == pytest.approx(expected.confidence_interval, abs=0.002)
    perfect = measures(replace(held, outputs=np.eye(2)[y]), prevalence=0.02)["ppv"]
    assert perfect.interval[0] < 0.9 and perfect.value == perfect.interval[1] == 1


def test_calibration_is_statsmodels_with_its_clustered_variance():
    subjects = np.arange(400) // 2
    held, y, chance = two_classes(subjects=subjects)
    odds, options = logit(chance), {"cov_type": "cluster", "cov_kwds": {"groups": subjects}}
    fits = {
        "calibration_slope": sm.GLM(y, sm.add_constant(odds), sm.families.Binomial()),
        "calibration_intercept": sm.GLM(y, np.ones(400), sm.families.Binomial(), offset=odds),
    }
    found = measures(held)
    for name, model in fits.items():
        fitted = model.fit(**options)
        assert found[name].value == pytest.approx(fitted.params[-1], abs=1e-5)
        assert found[name].interval == pytest.approx(fitted.conf_int()[-1], abs=0.003)
    assert found["brier"].value == pytest.approx(metrics.brier_score_loss(y, chance))
    assert np.isnan(measures(replace(held, outputs=np.eye(2)[y]))["calibration_slope"].value)


def test_the_auc_has_a_bootstraps_interval_and_copies_add_no_certainty():
    held, y, chance = two_classes()

    def auc(cases, controls, axis):
        return stats.mannwhitneyu(cases, controls, axis=axis).statistic / y.sum() / (1 - y).sum()

    expected = stats.bootstrap((chance[y == 1], chance[y == 0]), auc, n_resamples=1000, rng=0)

    def scores(rows):
        return CohortEvidence("m", "s", ModelCard([], [], 0), rows, {}).scores

    once = scores(held)
    assert once["roc_auc"].value == pytest.approx(metrics.roc_auc_score(y, chance))
    assert once["roc_auc"].interval == pytest.approx(expected.confidence_interval, abs=0.006)
    copies = np.arange(400).repeat(5)
    copied = replace(held.take(copies), subjects=copies)
    for name, found in scores(copied).items():
        assert found.interval == pytest.approx(once[name].interval, abs=0.001)


@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_the_decision_curve_is_dcurves(prevalence):
    held, y, chance = two_classes()
    curve = decision_curve(held, prevalence)
    if prevalence:
        cases, controls = chance * prevalence / y.mean(), (1 - chance) * 0.9 / (1 - y.mean())
        chance = cases / (cases + controls)
    frame, thresholds = pd.DataFrame({"y": y, "p": chance}), curve.thresholds[::10]
    expected = dca(frame, "y", ["p"], thresholds=list(thresholds), prevalence=prevalence)
    for model, values in (("p", curve.net_benefit), ("all", curve.treat_all)):
        np.testing.assert_allclose(values[::10], expected.net_benefit[expected.model == model])


def test_errors_of_numbers_skip_each_targets_gaps():
    y, guess = np.random.default_rng(0).normal(size=(2, 500, 2))
    y[:100, 1] = np.nan
    found = measures(held_out(Regression(y, ("a", "b")), guess))
    known = y[100:, 1], guess[100:, 1]
    assert found["rmse_b"].value == pytest.approx(metrics.root_mean_squared_error(*known))
    assert found["mae_b"].value == pytest.approx(metrics.mean_absolute_error(*known))
    expected = stats.bootstrap((np.abs(y - guess)[:, 0],), np.mean, n_resamples=2000, rng=0)
    assert found["mae_a"].interval == pytest.approx(expected.confidence_interval, abs=0.01)


def test_survival_measures_recover_what_censoring_hides():
    rng = np.random.default_rng(0)
    risk = rng.standard_normal(20_000)
    lifetime, follow_up = rng.exponential(np.exp(-risk)), rng.exponential(1, 20_000)
    values = np.c_[lifetime <= follow_up, np.minimum(lifetime, follow_up)]
    survival = np.exp(-np.exp(risk))[:, None]
    target = Survival(values, ("event", "time"))
    found = measures(
        held_out(target, risk[:, None], horizons=(1, 99), survival=survival[:, [0, 0]])
    )
    assert set(found) == {"auc_at_1", "brier_at_1"}
    truths = {
        "auc_at_1": metrics.roc_auc_score(lifetime <= 1, risk),
        "brier_at_1": metrics.brier_score_loss(lifetime > 1, survival[:, 0]),
    }
    for name, truth in truths.items():
        low, high = found[name].interval
        assert low < truth < high < low + 0.025


def test_kaplan_meier_is_lifelines():
    rng = np.random.default_rng(0)
    event, time = rng.integers(2, size=80), rng.integers(1, 12, size=80).astype(float)
    curve, fitted = kaplan_meier(event, time, np.ones(80)), KaplanMeierFitter().fit(time, event)
    np.testing.assert_allclose(curve.at([0.5, 3, 7.5]), fitted.predict([0.5, 3, 7.5]))
    np.testing.assert_allclose(
        np.transpose(curve.band()), fitted.confidence_interval_.iloc[1:], atol=1e-4
    )
