"""Scores that don't flatter, and warnings when they might."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import noise, planted_classes, record, run, save_table, trained

from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.result import ALL_COLUMNS, PANEL, Final, Fold, SizeScore
from kfs._core.settings import Settings
from kfs._core.targets import Classification
from kfs._crossval.fits import Curve, Refit
from kfs._crossval.folds import Folds
from kfs._crossval.runner import Runner
from kfs._crossval.search import Search
from kfs._encoding.standardise import learn_schema
from kfs._evidence.metrics import score
from kfs._selection.shrinking_path import ShrinkingPath


def dataset(X, y, **facts):
    classes, codes = np.unique(y, return_inverse=True)
    target = Classification(codes, ("label",), tuple(classes))
    return Dataset(X.to_numpy(float), tuple(X), target, **facts)


def near_copies():
    """20 subjects of 10 rows, each with a label that nothing predicts."""
    subject = np.repeat(np.arange(20), 10)
    X = noise(20, 30).iloc[subject].reset_index(drop=True) + 0.05 * noise(200, 30, seed=1)
    return X, np.where(subject % 2, "a", "b"), subject


def idle_search(data, folds=None, curve_of=lambda rows: (SizeScore(1, 0, 0.5, 0.5),)):
    """The result of `-k auto` from workers that train nothing, and their fits by name.

    `curve_of` stands in for a curve, given all the rows that it was trained and tested on.
    """
    seen = {}

    def outcome(fit):
        seen[fit.split], first = fit, np.arange(1)
        if isinstance(fit, Curve):
            return tuple(curve_of(np.r_[fit.train, test]) for test in fit.tests)
        if isinstance(fit, Refit):
            return Final(None, (), 0, first)
        outputs = dict.fromkeys((PANEL, ALL_COLUMNS), np.full((1, 2), 0.5))
        return Fold(fit.size, first, first, outputs, curve=curve_of(np.r_[fit.train, fit.test]))

    settings = Settings(FeatureGroups.resolve(data.names), "accuracy")
    runner = Runner(lambda fits: enumerate(map(outcome, fits)))
    return Search(data, settings, ShrinkingPath(), folds or Folds(), runner).run(), seen


def scored_splits(data):
    """The training and test rows of every inner and outer fold."""
    fits = [fit for fit in idle_search(data)[1].values() if not isinstance(fit, Refit)]
    splits = [(f.train, test) for f in fits for test in getattr(f, "tests", None) or [f.test]]
    assert len(splits) >= 5 + 5 * 3
    return splits


def test_random_labels_score_near_chance_even_with_k_chosen(workdir):
    X, y = noise(60, 2000), np.arange(60) % 2
    np.savez("noise.npz", X=X, y=y)
    assert trained("noise.npz --cv 3")["score"]["mean"] < 0.68


def test_repeats_are_split_by_subject_unless_the_user_says_otherwise(workdir):
    X, y, subject = near_copies()
    save_table(X, y, patient=1000 + subject)
    common = "table.csv --target label -k 5 --cv 4 --model linear"
    found, given = trained(common, "found"), trained(f"{common} --group patient", "given")
    assert (found["split"]["by"], found["split"]["n_subjects"]) == ("subjects", 20)
    assert found["conclusion"] == given["conclusion"] == "no signal"
    assert "patient" in found["set_aside"] and found["n_features"] == 30
    flattered = trained(f"{common} --independent-rows", "rows")
    assert (flattered["split"]["by"], flattered["conclusion"]) == ("rows", "signal")


def test_no_subject_is_on_both_sides():
    X, y, subject = near_copies()
    for train, test in scored_splits(dataset(X, y, groups=subject)):
        assert not set(subject[train]) & set(subject[test])


@pytest.mark.parametrize("count", [2, 3, 4, 5, 7])
def test_no_folds_size_depends_on_its_own_test_rows(count):
    data, folds = dataset(*planted_classes(60)), Folds(count)
    for number, (_, test) in enumerate(folds.outer(data)):

        def curve_of(rows, test=test):
            """Whatever has met a test row asks for the larger size."""
            gain = 1000 * np.isin(rows, test).any() - 1
            return SizeScore(2, 0, gain, gain), SizeScore(1, 0, 0, 0)

        sizes = [fold.size for fold in idle_search(data, folds, curve_of)[0].folds]
        assert (sizes[number], max(sizes)) == (1, 2)


def test_training_rows_precede_test_rows():
    X, y = planted_classes()
    time = np.random.default_rng(0).integers(60, size=300)
    fits = idle_search(dataset(X, y, time=time))[1]
    for number in range(1, 6):
        fold = fits[f"fold{number}"]
        assert time[fold.train].max() < time[fold.test].min()
        choosing = [fit for name, fit in fits.items() if name.startswith(f"fold{number}.")]
        assert len(choosing) == 3
        assert all(np.isin(np.r_[fit.train, *fit.tests], fold.train).all() for fit in choosing)


def test_random_walks_are_split_by_time_and_show_no_signal(workdir):
    walks = noise(300, 21).cumsum()
    save_table(walks.iloc[:, :20], walks.c20, day=pd.date_range("2020-01-01", periods=300))
    result = trained("table.csv --target label -k 3 --model linear")
    assert (result["split"]["by"], result["conclusion"]) == ("time", "no signal")


def test_rows_sorted_by_class_get_stratified_shuffled_folds():
    y = np.repeat([0, 1, 2], [50, 30, 20])
    for _, test in Folds().split(dataset(noise(100, 2), y), np.arange(100)):
        assert list(np.bincount(y[test])) == [10, 6, 4]
        assert np.ptp(test[:10]) > 9


def test_the_schema_learns_from_its_own_rows_alone(monkeypatch):
    monkeypatch.setattr("kfs._core.matrix.BLOCK_CELLS", 40)  # so that one block is all gaps
    X, y = planted_classes(100, 8)
    X.loc[:20, "c0"], X.loc[60:, :] = np.nan, 1e6
    schema = learn_schema(dataset(X, y), np.arange(60))
    np.testing.assert_allclose(schema.mean, X[:60].mean())
    np.testing.assert_allclose(1 / schema.gain, X[:60].std(ddof=0))


def test_a_column_that_restates_the_label_is_set_aside_until_allowed(workdir):
    X, y = planted_classes(90)
    save_table(X, y, code=(y == "sick") * 1, row=range(1, 91))
    common = "table.csv --target label -k 2 --cv 2 --model linear"
    output = run(f"kfs-train {common} -o run")
    assert (record()["n_features"], record()["selected"]) == (12, ["c1", "c4"])
    assert all(f"Set aside: {name}" in output.stderr for name in ("'code'", "'row'"))
    assert "Warning" not in output.stderr
    assert trained(f"{common} --allow code", "allowed")["selected"][0] == "code"


def test_unbalanced_classes_show_balanced_accuracy_and_auc(workdir):
    X, y = noise(400, 10), np.arange(400) < 20
    X["c9"] += 3 * y
    save_table(X, np.where(y, "rare", "common"))
    output = run("kfs-train table.csv --target label -k 1 --class-weight rare=5 -o run").stdout
    assert all(word in output for word in ("c9", "balanced_accuracy", "roc_auc"))


def test_an_outside_cohort_is_scored_and_changes_nothing_else(workdir):
    X, y = planted_classes()
    save_table(X, y)
    X, y = planted_classes(seed=5)
    save_table(X, y.map({"sick": "well", "well": "sick"}), "opposite.csv")
    common = "table.csv --target label -k 3 --cv 2 --metric f1_macro"
    plain, tested = trained(common, "plain"), trained(f"{common} --test opposite.csv", "tested")
    assert tested["score"] == plain["score"]
    assert tested["test_scores"]["f1_macro"] < 0.1 < 0.9 < tested["score"]["mean"]


def test_our_metrics_match_scikit_learns():
    rng = np.random.default_rng(0)
    y, chances, weights = rng.integers(3, size=90), rng.dirichlet(np.ones(3), 90), rng.random(90)
    guesses, target = chances.argmax(axis=1), Classification(y, ("y",), (0, 1, 2))
    expected = {
        "accuracy": metrics.accuracy_score(y, guesses, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses, sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(y, chances, multi_class="ovr", sample_weight=weights),
        "neg_log_loss": -metrics.log_loss(y, chances, sample_weight=weights),
        "f1_macro": metrics.f1_score(y, guesses, average="macro", sample_weight=weights),
    }
    data = Dataset(chances, tuple("abc"), target, weights=weights)
    for name, value in expected.items():
        assert score(name, data, np.arange(90), chances) == pytest.approx(value)


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(("case", "control"), 0), (("Healthy donor", "AML"), 1), ((1, 0), 0), (("b", "a"), 0)],
)
def test_a_named_scorer_is_about_the_class_of_interest(labels, positive):
    y = np.where(np.arange(300) < 24, *labels)
    data = dataset(noise(300, 1), y)
    chances = np.random.default_rng(0).dirichlet([1, 3], 300)
    guesses, wanted = np.unique(y)[chances.argmax(axis=1)], labels[positive]
    column = data.target.classes.index(wanted)
    expected = {
        "recall": metrics.recall_score(y, guesses, pos_label=wanted),
        "average_precision": metrics.average_precision_score(y == wanted, chances[:, column]),
    }
    for name, value in expected.items():
        assert score(name, data, np.arange(300), chances) == pytest.approx(value)
