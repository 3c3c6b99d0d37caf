"""Verdicts that real use once found misleading, and weights in every figure."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import noise, planted, planted_classes, record, run, save_table, trained

import kfs
from kfs import KFSClassifier, KFSRegressor, KFSSurvival
from kfs._core.targets.survival import cox_loss

pytestmark = [pytest.mark.usefixtures("workdir"), pytest.mark.filterwarnings("ignore")]
X, NUMBER = planted(400, 8)
NOISY = NUMBER + noise(400, 1, 9).c0
DAYS = np.exp(-NOISY / 4).round() + 1
TARGETS = {
    "gaussian": (KFSRegressor, NOISY),
    "robust": (KFSRegressor, NOISY),
    "positive": (KFSRegressor, np.exp(NOISY / 3)),
    "count": (KFSRegressor, np.exp(NOISY / 4).round()),
    "unordered": (KFSClassifier, NOISY > 0),
    "ordered": (KFSClassifier, pd.cut(NOISY, [-99, -2, 2, 99], labels=False)),
    "survival": (KFSSurvival, pd.DataFrame({"died": X.index % 3 > 0, "days": DAYS})),
}


def model_of(family):
    kind, y = TARGETS[family]
    return kind(3, model="linear", **({} if family == "survival" else {"family": family})), y


def studied(family):
    model, y = model_of(family)
    return kfs.evaluate(model, X[:200], y[:200], cv=3, verbose=False), y[200:]


@pytest.mark.parametrize("family", TARGETS)
def test_a_weight_repeats_a_row_in_a_validation(family):
    model, y = model_of(family)
    model.fit(X[:200], y[:200])
    weights = np.arange(200) % 3
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(200, 400), weights))
    weighted = kfs.validate(model, X[200:], y[200:], sample_weight=weights).scores.value
    repeated = kfs.validate(model, X.iloc[rows], y.iloc[rows], groups=rows).scores.value
    pd.testing.assert_series_equal(weighted, repeated, rtol=0.01)


@pytest.mark.parametrize("family", ["gaussian", "unordered", "survival"])
def test_rows_of_weight_zero_change_nothing_in_a_study(family):
    model, y = model_of(family)
    weights = 1 + np.arange(400) % 3
    every = kfs.evaluate(model, X, y, sample_weight=weights * (X.index < 100), cv=2).to_dict()
    some = kfs.evaluate(model, X[:100], y[:100], sample_weight=weights[:100], cv=2).to_dict()
    assert all(every[key] == some[key] for key in ("selected", "scores", "baselines"))


def test_tied_events_share_their_mean_weight():
    y, weights = np.array([[1, 0], [1, 0], [0, 1.0]]), np.array([1, 8, 2.0])
    risk = np.log([2, 3, 5])
    expected = 4.5 * np.log(36) + 4.5 * np.log(36 - 26 / 2) - np.log(2) - 8 * np.log(3)
    for order in ([0, 1, 2], [2, 1, 0]):
        assert cox_loss(risk[order], y[order], weights[order])[0] == pytest.approx(expected)


def test_the_weighted_prevalence_changes_no_decision_curve():
    model, y = model_of("unordered")
    weights = np.where(y, 1, 9)
    share = np.average(y, weights=weights)
    model = kfs.evaluate(model, X, y, sample_weight=weights, cv=2)
    plain, moved = (
        kfs.validate(model, X, y, sample_weight=weights, prevalence=given).to_dict()
        for given in (None, share)
    )
    np.testing.assert_allclose(
        *(each["decision_curve"]["net_benefit"] for each in (plain, moved)), atol=1e-3
    )


@pytest.mark.parametrize("family", ["gaussian", "robust", "positive", "count"])
def test_a_cohort_is_scored_as_the_claim_was_and_other_units_are_named(family):
    study, y = studied(family)
    assert "agrees with" in " ".join(kfs.validate(study, X[200:], y).verdict)
    typo = kfs.validate(study, X[200:], y.where(y.index != 207, 1e5))
    assert "agrees with" in " ".join(typo.verdict) and "row 207" in " ".join(
        typo.to_dict()["warnings"]
    )
    verdict = " ".join(kfs.validate(study, X[200:], y * 100).verdict)
    assert "times too low" in verdict and "agrees" not in verdict


def test_an_offset_is_given():
    study, y = studied("gaussian")
    found = kfs.validate(study, X[200:], y + 50)
    assert found.conclusion == "signal" and "too low on average" in found.verdict[0]


def test_a_failure_on_the_test_cohort_opens_the_verdict():
    rows, y = planted_classes(240, 8)
    save_table(rows[:120], y[:120])
    save_table(rows[120:], y[120:].to_numpy()[::-1], "test.csv")
    result = trained("table.csv --target label -k 3 --cv 2 --model linear --test test.csv")
    assert result["verdict"][0] == "The panel fails on the test cohort."
    assert result["conclusion"] == "no signal"


def test_grades_keep_their_order_beside_a_confounder():
    grades = np.array(["low", "medium", "high"])[TARGETS["ordered"][1]]
    save_table(X, grades, age=(50 + NOISY + 5 * noise(400, 1, 4).c0).round(1))
    flags = "--family ordered --covariates age -k 3 --cv 2 --model linear --stability 4"
    result = trained(f"table.csv --target label {flags}")
    assert result["conclusion"] == "signal"
    assert set(result["stability"]["stable"]) == {"c1", "c4", "c7"}


def test_the_methods_say_when_nothing_was_selected():
    save_table(X[:80], NOISY[:80])
    trained("table.csv --target label -k 2 --keep c1,c4 --cv 2 --model linear")
    page = Path("run/report.html").read_text("utf-8")
    assert "named in advance" in page and "training a neural network" not in page


def test_one_of_many_near_copies_passes_a_false_discovery_rate():
    ill, table = np.arange(70) % 2, noise(70, 400)
    table.iloc[:, :200] = (
        0.5 * table.iloc[:, :200] + (2.2 * ill + noise(70, 1, 3).c0).to_numpy()[:, None]
    )
    chosen = kfs.StabilitySelector(KFSClassifier(5), fdr=0.1, n_resamples=10, random_state=0)
    support = chosen.fit(table, ill).get_support()
    assert support[:200].any() and support[200:].sum() <= 1


def test_a_weighted_model_is_validated_with_the_cohorts_weights():
    weights = np.where(X.index % 2, 1e-6, 1.0)
    table = X.assign(w=weights, y=NOISY.where(X.index % 2 == 0, -NOISY))
    table[:200].to_csv("train.csv", index=False)
    table[200:].to_csv("new.csv", index=False)
    trained("train.csv --target y --weight w -k 3 --cv 2 --model linear --family gaussian")
    run("kfs-validate run new.csv -o out")
    assert record("out")["scores"]["r2"]["value"] > 0.85


def test_escape_codes_in_a_name_are_shown_as_text():
    study = kfs.evaluate(
        KFSRegressor(1, model="linear"), X.rename(columns={"c1": "\x1b[2J"}), NOISY, cv=2
    )
    assert "\x1b" not in repr(study) and "[2J" in repr(study)
