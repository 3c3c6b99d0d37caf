import numpy as np
import pandas as pd
import pytest
from checks.tables import counts, dataset, noise
from scipy import sparse

from kfs._checks.restated import restating_columns
from kfs._core.targets import Multilabel, Survival


def named(X, y, /, **fields):
    data = dataset(X, y, **fields)
    return {data.names[column] for column in restating_columns(data)}


def slipped(rng, values, count=3):
    values = np.array(values)
    values[rng.choice(len(values), count, replace=False)] = rng.choice(values, count)
    return values


def gapped(rng, values):
    return pd.Series(values).mask(rng.random(len(values)) < 0.1)


def test_codings_of_a_class(rng):
    ill = rng.random(200) < 0.4
    twins = {
        "a": ill.astype(int),
        "b": np.where(ill, "D", "H"),
        "c": slipped(rng, 2 - ill),
        "d": gapped(rng, np.where(ill, -0.8, 1.2)),
        "e": np.where(ill, rng.choice(["I", "II", "III"], 200), "none"),
        "f": np.where(ill, rng.integers(1, 5, 200), 0),
        "g": pd.Series(rng.choice(["I", "II"], 200)).where(ill),
        "h": np.where(ill, rng.gamma(2, size=200), np.nan),
        "i": np.where(ill, rng.choice(["x", "y"], 200), rng.choice(["v", "w"], 200)),
        "j": pd.Series(["yes"] * 200).where(ill),
    }
    assert named(noise(rng, 200, 30).assign(**twins), ill) == set(twins)


def test_the_factors_of_a_class(rng):
    y = rng.integers(8, size=240)
    X = noise(rng, 240, 10).assign(a=y % 2, b=np.where(y & 2, "u", "v"), c=y == 3, d=7 - y)
    assert named(X, y) == set("abcd")


def test_a_small_table(rng):
    ill = np.arange(30) % 2
    assert named((noise(rng, 30, 500) > 0).assign(sick=ill), ill) == {"sick"}


def test_markers_stay(rng):
    ill = np.arange(120) % 2
    X = noise(rng, 120, 20)
    good = np.where(rng.permutation(120) < 12, 1 - ill, ill)
    assert not named(
        X.assign(a=X.m1 + 9 * ill, b=good, c=rng.poisson(12 * ill), d=ill * np.exp(X.m2)), ill
    )
    genotypes = pd.DataFrame(rng.binomial(2, 0.3, (120, 50))).add_prefix("rs")
    genotypes["rs7"], genotypes["rs8"] = ill * rng.integers(1, 3, 120), 2 * ill
    assert not named(genotypes, ill)
    assert not named(genotypes.replace({0: "AA", 1: "AG", 2: "GG"}), ill)
    assert named(genotypes.assign(stage=genotypes.rs7, sick=ill), ill) == {"stage", "sick"}
    assert not named(counts(rng, np.ones(120), 0).assign(CD19=ill * (1 + rng.poisson(1, 120))), ill)
    undetected = X.mask(rng.random(X.shape) < 0.3)
    assert not named(undetected.assign(IL6=X.m1.where(ill == 1)), ill)


def test_rare_words_and_classes_stay(rng):
    y = np.r_[np.ones(3, int), np.zeros(297, int)]
    words = sparse.csr_array(
        (rng.random((300, 2000)) < 0.01) | (np.arange(2000) == 0) & (y[:, None] > 0)
    )
    assert not named(noise(rng, 300, 2000), y, X=words.astype(float))


def test_a_number_on_other_scales(rng):
    X = noise(rng, 200, 20)
    y = np.exp(3 + 0.4 * X.m1 + 0.2 * rng.normal(size=200))
    twins = {
        "a": np.round(1.8 * y + 32, 1),
        "b": np.log(y),
        "c": y.round(),
        "d": slipped(rng, 1 / y),
        "e": gapped(rng, y / 2.54),
        "f": pd.qcut(y, 4, labels=False),
        "g": pd.cut(y, [0, 15, 25, 999], labels=["low", "mid", "high"]).astype(str),
        "h": (y > 20).astype(int),
    }
    close = y + 0.1 * y.std() * rng.normal(size=200)
    assert named(X.assign(close=close, **twins), y.round(2)) == set(twins)


def test_what_moves_a_number_stays(rng):
    X = noise(rng, 200, 10).assign(treated=rng.integers(2, size=200))
    assert not named(X, 10 * X.treated + X.m1)
    dose = rng.integers(6, size=200).astype(float)
    assert not named(X.assign(response=3 * dose + 0.1 * X.m0), dose)


def test_twins_of_a_survival_time_and_of_labels(rng):
    time, event = rng.exponential(700, 200).round() + 1, rng.random(200) < 0.6
    twins = {
        "months": np.round(time / 30.4, 1),
        "vital": np.where(event, "Dead", "Alive"),
        "until": np.where(event, time, np.nan),
    }
    X = noise(rng, 200, 10).assign(**twins)
    assert named(X, Survival(np.c_[event, time], ("event", "time"))) == set(twins)
    labels = np.c_[gapped(rng, event * 1.0), rng.integers(2, size=200)]
    assert named(X, Multilabel(labels, ("a", "b"))) == {"vital", "until"}


@pytest.mark.parametrize("n_rows", [14, 40])
def test_nothing_fits_by_chance(rng, n_rows):
    X = (1.2 * noise(rng, n_rows, 2000)).round().clip(-1, 1) / 3
    assert not named(X, np.arange(n_rows) % 2)
    assert not named(X, rng.normal(size=n_rows))


@pytest.mark.parametrize("share", [0.12, 0.5])
@pytest.mark.parametrize("scale", [np.asarray, np.exp, lambda x: np.round(10 + 3 * x)])
def test_the_number_that_a_class_was_cut_from(rng, share, scale):
    number = scale(rng.normal(size=300))
    is_low = number <= np.quantile(number, share)
    assert named(noise(rng, 300, 5).assign(weight=number), is_low) == {"weight"}


@pytest.mark.parametrize("scale", [np.asarray, np.exp, lambda x: np.exp(0.3 * x)])
def test_a_marker_that_only_just_parts_the_classes_stays(rng, scale):
    ill = np.arange(200) % 2
    assert not named(noise(rng, 200, 5).assign(psa=scale(rng.normal(size=200) + 5.5 * ill)), ill)


def test_hours_that_only_those_in_work_have(rng):
    works = rng.random(300) < 0.6
    X = noise(rng, 300, 4).assign(hours=works * rng.integers(10, 3000, 300))
    assert named(X, works) == {"hours"}


def test_two_series_that_grow_together_are_no_copies(rng):
    income = np.cumsum(1 + 0.7 * rng.normal(size=200))
    assert not named(pd.DataFrame({"income": income, "rate": rng.normal(size=200)}),
                     0.8 * income + 0.3 * rng.normal(size=200))  # fmt: skip
