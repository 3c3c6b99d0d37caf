"""The rule that chooses k, on made-up curves."""

from dataclasses import replace

import numpy as np
import pytest

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups
from kfs._core.recipe import CURVE_SIZES
from kfs._core.result import SizeScore
from kfs._core.settings import Settings
from kfs._core.targets import Regression
from kfs._crossval.folds import Folds
from kfs._crossval.inner import shared_splits
from kfs._crossval.sizes import best_size, mean_curve

SIZES = np.array([size for size in CURVE_SIZES if size <= 100])


def table(n_rows):
    return Dataset(np.zeros((n_rows, 1)), ("x",), Regression(np.zeros((n_rows, 1)), ("y",)))


def chosen(means, noise=0.0, seed=0, metric=None):
    data, rng = table(200), np.random.default_rng(seed)
    settings = Settings(FeatureGroups.resolve(data.names), "r2")
    if metric:
        settings = replace(settings, metric=metric, metric_is_given=True)
    scores = means + noise * (rng.normal(size=(20, len(SIZES))) + 10 * rng.normal(size=(20, 1)))
    curves = [
        [SizeScore(int(size), 0, s, s) for size, s in zip(SIZES, split, strict=True)][::-1]
        for split in scores
    ]
    return best_size(mean_curve(curves, settings, data), data.target)


@pytest.mark.parametrize("knee", [1, 2, 3, 10, 40])
@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_curve_with_a_knee_gives_that_size(knee, noise):
    assert chosen(0.8 * np.minimum(SIZES / knee, 1), noise) == knee


@pytest.mark.parametrize("slope", [0, 0.01, 0.03])
def test_a_flat_and_noisy_curve_gives_a_steady_size(slope):
    sizes = [chosen(slope * np.log(SIZES), 0.03, seed) for seed in range(5)]
    assert max(sizes) <= 2 * min(sizes)
    assert max(sizes) <= (25 if slope else 6)


def test_the_units_of_a_users_metric_do_not_matter():
    errors, metric = -1 - 1 / SIZES, "neg_mean_absolute_error"
    assert len({chosen(unit * errors, unit * 0.01, 0, metric) for unit in (1e-6, 1, 1e6)}) == 1


def test_an_undefined_metric_is_an_error():
    with pytest.raises(InputError, match="undefined on every fold"):
        chosen(np.nan * SIZES)


@pytest.mark.parametrize(("n_rows", "n_fits", "times"), [(100, 10, 4), (2000, 5, 2)])
def test_the_shared_splits_test_every_row_equally_often(n_rows, n_fits, times):
    data, folds = table(n_rows), Folds()
    splits = shared_splits(folds, data, dict(zip("abcde", folds.outer(data), strict=True)))
    assert len(splits) == n_fits
    tested = np.concatenate([test for split in splits for test in split.tests])
    assert np.bincount(tested).tolist() == [times] * n_rows
