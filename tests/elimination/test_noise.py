"""Telling columns from noise, without any training."""

import numpy as np
import pytest
from scipy import stats

from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Regression
from kfs._elimination.chance import ScoreTest, discovery_threshold, standardised
from kfs._encoding.training_set import TrainingSet
from kfs._selection.screening import above_noise


def real_columns(X, y, **more):
    names = tuple(f"c{position}" for position in range(X.shape[1]))
    data = Dataset(X, names, Regression(np.c_[y].astype(float), ("y",)), **more)
    settings = Settings(FeatureGroups.resolve(names), family="gaussian")
    training = TrainingSet.of(data, np.arange(len(y)), settings)
    return np.flatnonzero(above_noise(training, np.arange(min(len(names), 50)))).tolist()


def test_the_score_test_is_pearsons_on_a_table_of_counts():
    rng = np.random.default_rng(0)
    classes, flag = rng.integers(3, size=200), rng.integers(2, size=200)
    one_hot = np.eye(3)[classes]
    (p,) = ScoreTest(one_hot - one_hot.mean(axis=0), None)(standardised(np.c_[flag])).p
    counts = stats.contingency.crosstab(classes, flag).count
    assert p == pytest.approx(stats.chi2_contingency(counts).pvalue, rel=1e-4)


def test_a_rare_value_in_a_rare_class_is_about_as_surprising_as_fisher_says():
    is_case, flag = np.arange(400) < 20, np.arange(400) < 3
    (p,) = ScoreTest(np.c_[is_case - is_case.mean()], None)(standardised(np.c_[flag])).p
    exact = stats.fisher_exact([[3, 17], [0, 380]]).pvalue
    assert exact / 10 < p < exact * 10  # χ² would say 4e-14


def test_the_threshold_is_benjamini_and_hochbergs():
    p = np.random.default_rng(0).random(300) ** 3
    passing = stats.false_discovery_control(p) <= 0.1
    np.testing.assert_array_equal(p <= discovery_threshold(np.sort(p)[:200], 300, 0.1), passing)


EFFECTS = {
    "alone": lambda X: X[:, 0] + X[:, 1],
    "u-shaped": lambda X: X[:, 0] ** 2 + X[:, 1],
    "weak beside a strong one": lambda X: 6 * X[:, 0] + 0.3 * X[:, 1],
    "product": lambda X: X[:, 0] * X[:, 1],
    "xor": lambda X: 2 * np.sign(X[:, 0] * X[:, 1]),
}


@pytest.mark.parametrize("width", [50, 2500])
@pytest.mark.parametrize("effect", EFFECTS)
def test_exactly_the_columns_that_matter_are_above_noise(effect, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, width))
    assert real_columns(X, EFFECTS[effect](X) + 0.4 * rng.normal(size=400)) == [0, 1]


def test_noise_is_seldom_above_noise_even_with_heavy_tails():
    rng = np.random.default_rng(0)
    found = [
        real_columns(rng.lognormal(0, 2, (100, 50)), rng.random(100) < 0.15) for _ in range(40)
    ]
    assert sum(map(bool, found)) <= 4


def test_repeated_rows_count_as_one_subject():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    X, y = rng.normal(size=(40, 50))[subjects], rng.normal(size=40)[subjects]
    X += 0.2 * rng.normal(size=X.shape)
    X[:, 0] += 2 * y
    assert len(real_columns(X, y)) > 5
    assert real_columns(X, y, groups=subjects) == [0]
