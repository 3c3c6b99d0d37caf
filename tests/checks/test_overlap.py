import numpy as np
import pandas as pd
import pytest
from checks.tables import dataset, noise, shared_rows, visits


def marked(X, subject, mark):
    visit = X.groupby(subject).cumcount()
    ids = [f"P{each}_{number}" for each, number in zip(subject, visit, strict=True)]
    columns = {"patient_id": subject, "sample_id": ids, "code": 1000 + 3 * subject}
    return X.assign(**{mark: columns[mark]}) if mark else X


@pytest.mark.parametrize("mark", ["patient_id", "sample_id", "code", ""])
@pytest.mark.parametrize("most", [2, 5])
def test_other_visits_of_training_subjects(rng, mark, most):
    X, y, subject = visits(rng, 90, most, error=1 if mark else 0.3, even=True, shuffle=False)
    X, is_first = marked(X, subject, mark), np.arange(len(X)) % most == 0
    is_test = (subject >= 60) | ((subject < 8) & is_first)
    if most == 2:  # then no subject repeats within either file
        X, y, subject, is_test = (
            each[is_first | (subject < 8)] for each in (X, y, subject, is_test)
        )
    found = shared_rows(dataset(X[~is_test], y[~is_test]), dataset(X[is_test], y[is_test]))
    np.testing.assert_array_equal(found, subject[is_test] < 8)


@pytest.mark.parametrize("mark", ["patient_id", "sample_id", "code", ""])
def test_strangers_may_have_the_same_ids(rng, mark):
    training, cohort = (
        dataset(marked(X, subject, mark), y) for X, y, subject in (visits(rng), visits(rng))
    )
    assert not shared_rows(training, cohort).any()


def test_given_groups_and_repeated_rows(rng):
    X, y = noise(rng, 100, 10), np.arange(100) % 2
    training = dataset(X[:60], y[:60], groups=np.arange(60))
    cohort = dataset(X[58:], y[58:], groups=np.r_[100:141, 7])
    assert np.flatnonzero(shared_rows(training, cohort)).tolist() == [0, 1, 41]


def test_equal_rows_of_few_columns_are_strangers(rng):
    X, y = (noise(rng, 300, 6) > 0).astype(int), np.arange(300) % 2
    assert not shared_rows(dataset(X[:200], y[:200]), dataset(X[200:], y[200:])).any()


def test_rare_counts_match_by_chance_and_copies_do_not(rng):
    X = pd.DataFrame(rng.poisson(0.05, (3000, 9))).add_prefix("n")
    y = np.arange(3000) % 2
    assert not shared_rows(dataset(X[:2000], y[:2000]), dataset(X[2000:], y[2000:])).any()
    X["age"], X["income"] = rng.integers(20, 80, 3000), rng.integers(10**5, size=3000)
    found = shared_rows(dataset(X[:2000], y[:2000]), dataset(X[1900:], y[1900:]))
    np.testing.assert_array_equal(found, np.arange(1100) < 100)
