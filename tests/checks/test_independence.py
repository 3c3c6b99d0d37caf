from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checks.tables import counts, dataset, noise, visits, walks
from scipy import sparse
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from kfs._checks import near_copies, profiles
from kfs._checks.confounders import find_confounders
from kfs._checks.independence import Units, find_units, subject_columns
from kfs._core.dataset import Annotation
from kfs._core.targets import Multilabel, Survival


def assert_subjects(units, subject, least=1.0):
    assert units.groups is not None
    assert units.time is None
    assert adjusted_rand_score(subject, units.groups) >= least


def kept_together(units, subject):
    """The share of the pairs of one subject's rows that are in one group."""
    pairs = np.triu(subject[:, None] == subject, 1)
    return (units.groups[:, None] == units.groups)[pairs].mean()


@pytest.mark.parametrize(
    "pattern",
    ["P{}_{}", "TCGA-A2-{:04}-0{}A", "s{:03}v{}", "run{1}.mouse{0}", "1{:03}{}", "x_{}_{}_L"],
)
def test_subjects_in_part_of_an_id(rng, pattern):
    X, y, subject = visits(rng, error=1.5)
    visit = pd.Series(subject).groupby(subject).cumcount()
    X["sample_id"] = [pattern.format(*pair) for pair in zip(subject, visit, strict=True)]
    units = find_units(dataset(X, y))
    assert_subjects(units, subject)
    assert "sample_id" in units.source


@pytest.mark.parametrize("name", ["patient", "patient_id", "code", "who"])
@pytest.mark.parametrize("labels", ["steady", "varying", "none"])
def test_a_column_of_subjects_is_no_feature(rng, name, labels):
    X, y, subject = visits(rng, error=0.8)
    X[name] = [f"D{each}" for each in subject] if name == "who" else 1001 + subject
    X["age"], X["bmi"] = rng.integers(30, 70, 40)[subject], rng.normal(25, 3, 40)[subject]
    y = {"steady": y, "varying": rng.permutation(y), "none": None}[labels]
    data = dataset(X, y)
    units = find_units(data)
    assert_subjects(units, subject)
    assert [data.names[at] for at in units.columns] == ([] if name == "patient_id" else [name])
    assert find_units(data, protected=units.columns).columns == ()
    assert subject_columns(replace(data, groups=subject)) == list(units.columns)


@pytest.mark.parametrize("lowest", [30, 150])
def test_a_trait_of_unmarked_subjects_stays_a_feature(rng, lowest):
    X, y, subject = visits(rng, n_subjects=60)
    units = find_units(dataset(X.assign(trait=lowest + rng.integers(35, size=60)[subject]), y))
    assert_subjects(units, subject, 0.9)
    assert units.columns == ()


def test_a_few_litters_do_not_lower_the_count(rng):
    X, y, mouse = visits(rng, even=True, shuffle=False)
    X.loc[mouse < 8] += rng.normal(size=40)
    names = [f"7{'ABCDEFGH'[each]}" if each < 8 else str(each) for each in mouse]
    X["id"] = [f"{name}_{row % 6}" for row, name in enumerate(names)]
    assert_subjects(find_units(dataset(X, y)), mouse)


def test_replicates_within_patients_are_split_by_patient(rng):
    X, y, subject = visits(rng, most=3, error=0.8, even=True)
    sample = np.arange(len(X)).repeat(2)
    X = X.iloc[sample].reset_index(drop=True) + 0.1 * noise(rng, len(sample), 40)
    X["sample_id"], X["code"] = sample, 5000 + subject[sample]
    assert_subjects(find_units(dataset(X, y[sample])), subject[sample])


def test_plates_that_cross_the_patients_leave_them_apart(rng):
    X, y, subject = visits(rng, even=True)
    plate = rng.integers(20, size=len(X))
    X += 0.5 * noise(rng, 20, 40).to_numpy()[plate]
    X["plate_id"], X["patient_id"] = plate, subject
    assert_subjects(find_units(dataset(X, y)), subject)


UNMARKED = {
    "copies": {"error": 0},
    "noisy": {"error": 0.8, "n_columns": 60},
    "few columns": {"error": 0.2, "n_columns": 12},
    "faint and wide": {"error": 1.5, "n_columns": 800},
    "pairs": {"n_subjects": 80, "most": 2},
    "few subjects": {"n_subjects": 12, "most": 20, "even": True},
    "small": {"n_subjects": 14, "most": 3, "even": True},
    "consecutive": {"error": 0.8, "shuffle": False},
    "consecutive and long": {
        "n_subjects": 12,
        "most": 60,
        "error": 1,
        "shuffle": False,
        "even": True,
    },
}


@pytest.mark.parametrize("kind", UNMARKED)
def test_subjects_that_nothing_marks(rng, kind):
    X, y, subject = visits(rng, **UNMARKED[kind])
    units = find_units(dataset(X, y))
    assert_subjects(units, subject, 0.7)
    assert kept_together(units, subject) > 0.85


@pytest.mark.parametrize("is_sorted", [False, True])
def test_faint_visits_in_consecutive_rows(rng, is_sorted):
    X, y, subject = visits(rng, n_columns=150, error=1.8, even=True, shuffle=False)
    units = find_units(dataset(X, np.sort(y) if is_sorted else y))
    assert units.time is None
    assert kept_together(units, subject) > 0.85


@pytest.mark.parametrize("kind", ["none", "number", "survival", "labels", "varying"])
def test_unmarked_subjects_with_every_target(rng, kind):
    X, y, subject = visits(rng)
    X = X.mask(rng.random(X.shape) < 0.1).assign(
        sex=np.array(["f", "m"])[subject % 2], empty=np.nan
    )
    number = rng.exponential(size=40)[subject]
    target = {
        "none": None,
        "number": number + 0.1 * rng.normal(size=len(y)),
        "survival": Survival(np.c_[y, number], ("event", "time")),
        "labels": Multilabel(np.c_[y, np.where(subject < 4, np.nan, number > 1)], ("a", "b")),
        "varying": rng.permutation(y),
    }[kind]
    assert_subjects(find_units(dataset(X, target)), subject, 0.9)


def test_some_duplicated_rows(rng):
    subject = rng.permutation(np.r_[np.arange(150), np.arange(25)])
    X, y = noise(rng, 150, 20).iloc[subject], rng.integers(2, size=150)[subject]
    assert kept_together(find_units(dataset(X, y)), subject) == 1


def test_visits_among_correlated_columns_and_in_sparse_counts(rng):
    X, y, subject = visits(rng, n_columns=200)
    X += 2 * rng.normal(size=(len(X), 3)) @ rng.normal(size=(3, 200))
    assert_subjects(find_units(dataset(X, y)), subject, 0.9)
    X, y, subject = visits(rng, n_columns=400)
    data = dataset(X, y, X=sparse.csr_array(rng.poisson(np.exp(1.5 * X - 2)).astype(float)))
    assert_subjects(find_units(data), subject, 0.9)


def test_large_tables_are_searched_in_parts(rng, monkeypatch):
    X, y, subject = visits(rng, n_subjects=300, most=4, error=0.2)
    monkeypatch.setattr(near_copies, "LEAF_ROWS", 300)
    assert_subjects(find_units(dataset(X, y)), subject, 0.85)
    monkeypatch.setattr(profiles, "MOST_ROWS", 300)
    assert_subjects(find_units(dataset(X.assign(code=subject + 1000), y)), subject)


def test_the_order_of_the_columns_is_moot(rng):
    X, y, _ = visits(rng, n_columns=1500, error=2.5)
    first, second = (find_units(dataset(pd.DataFrame(x), y)) for x in (X.values, X.values[:, ::-1]))
    np.testing.assert_array_equal(first.groups, second.groups)


def test_few_subjects_get_fewer_folds_or_none(rng):
    X, y, subject = visits(rng, n_subjects=6, most=10, even=True)
    units = find_units(dataset(X.assign(mouse=subject), y))
    assert_subjects(units, subject)
    assert units.most_folds == 3
    X, y, subject = visits(rng, n_subjects=3, most=20, even=True)
    units = find_units(dataset(X.assign(mouse=subject), subject))
    assert (units.groups, list(units.confounders)) == (None, ["the subjects"])


def subtypes(rng):
    kind = rng.integers(6, size=240)
    X = noise(rng, 240, 50) + 2 * noise(rng, 6, 50).to_numpy()[kind]
    return X.assign(site=np.array(list("abcdef"))[kind]), kind % 2


def factors(rng):
    hidden = rng.normal(size=(150, 3))
    return 0.5 * noise(rng, 150, 80) + hidden @ rng.normal(size=(3, 80)), hidden[:, 0] > 0


def sorted_by_class(rng):
    y = np.arange(120) // 40
    X = noise(rng, 120, 100) + 1.5 * rng.normal(size=(3, 100))[y]
    return X.assign(id=[f"class{c}_{row % 40}" for row, c in enumerate(y)]), y


def sorted_by_two_factors(rng):
    sex, y = np.arange(160) // 80, np.arange(160) // 40 % 2
    return noise(rng, 160, 60) + np.c_[sex, y] @ rng.normal(size=(2, 60)), y


def sorted_by_number(rng):
    y = np.sort(rng.normal(size=200))
    return 0.3 * noise(rng, 200, 20) + np.sin(np.outer(y, rng.normal(size=20))), y


def sorted_by_age(rng):
    age = np.sort(rng.integers(20, 80, 300))
    X = noise(rng, 300, 20) + np.outer(age / 15, rng.normal(size=20))
    return X.assign(age=age), age / 10 + rng.normal(size=300)


def few_binary_columns(rng):
    X = (noise(rng, 600, 9) > 0).astype(int)
    return X, X.m1 ^ X.m4


def ratings(rng):
    trait = rng.normal(size=(400, 1))
    return (0.5 * noise(rng, 400, 15) + trait).round().clip(-2, 2), trait[:, 0] > 0


def wells_and_dates(rng):
    X = noise(rng, 96, 30)
    X["id"] = [f"{row}_{column}" for row in "ABCDEFGH" for column in range(12)]
    return X.assign(date=pd.date_range("2024-01-01", periods=96)), X.m1 + X.m2


def doses(rng):
    dose = np.arange(20.0).repeat(6)
    return noise(rng, 120, 30) + np.outer(dose / 5, rng.normal(size=30)), dose


def sites(rng):
    site = rng.integers(15, size=300)
    X = noise(rng, 300, 30) + 0.7 * noise(rng, 15, 30).to_numpy()[site]
    return X.assign(place=[f"s{each}" for each in site]), X.m1 > 0


def strong_category(rng):
    level = rng.integers(25, size=200)
    X = noise(rng, 200, 10).assign(brand=[f"b{each}" for each in level])
    return X, rng.normal(size=25)[level] + 0.2 * X.m1


def misleading_names(rng):
    X = noise(rng, 200, 20)
    X["sample"], X["subject"] = (rng.choice(list("abcd"), 200) for _ in range(2))
    return X.assign(PT=rng.integers(10, 30, 200), week=rng.integers(40, size=200)), X.m1 > 0


def deep_counts(rng):
    y = np.arange(120) // 60
    return counts(rng, (1 + y) * rng.lognormal(0, 0.3, 120), level=1), y


def tiny(rng):
    return noise(rng, 24, 200), np.arange(24) // 12


def two_columns(rng):
    X = noise(rng, 300, 2)
    return X, X.m0 * X.m1 > 0


@pytest.mark.parametrize(
    "make",
    [subtypes, factors, sorted_by_class, sorted_by_number, sorted_by_age, few_binary_columns,
     ratings, wells_and_dates, doses, sites, strong_category, misleading_names, deep_counts, tiny,
     two_columns, sorted_by_two_factors],
)  # fmt: skip
def test_independent_rows_are_left_alone(rng, make):
    assert find_units(dataset(*make(rng))).reason == ""


@pytest.mark.parametrize("name", ["digits", "iris", "wine", "breast_cancer", "diabetes"])
def test_real_independent_tables_are_left_alone(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert find_units(dataset(pd.DataFrame(X), y)) == Units()


@pytest.mark.parametrize("kind", ["walks", "noisy", "few columns", "short memory", "none"])
def test_drift_along_the_file(rng, kind):
    X, y = walks(rng)
    if kind == "noisy":
        X, y = X + 4 * noise(rng, 300, 20), y + 3 * rng.normal(size=300)
    elif kind == "few columns":
        X = noise(rng, 300, 60).assign(a=X.m0, b=X.m1, c=X.m2)
    elif kind == "short memory":
        X[:], y = (lfilter([1], [1, -0.8], rng.normal(size=each.shape), axis=0) for each in (X, y))
    units = find_units(dataset(X, None if kind == "none" else y))
    assert units.groups is None
    np.testing.assert_array_equal(units.time, np.arange(300))


@pytest.mark.parametrize("name", ["date", "day", "t"])
def test_drift_along_a_column_of_a_shuffled_file(rng, name):
    X, y = walks(rng)
    when = np.arange(300) // (1 if name == "t" else 3)
    X[name] = pd.to_datetime(when, unit="D") if name == "date" else when
    rows = rng.permutation(300)
    data = dataset(X.iloc[rows], y[rows])
    units = find_units(data)
    assert (units.groups, units.source) == (None, f"column {name!r}")
    assert np.corrcoef(units.time, when[rows])[0, 1] > 0.9999
    assert units.columns == ()  # a forward split is safe from the clock, which may hold a trend


def test_drift_with_classes(rng):
    X, _ = walks(rng)
    units = find_units(dataset(X, np.sin(np.arange(300) / 7) > 0))
    assert (units.groups, units.source) == (None, "the order of the rows")
    units = find_units(dataset(X, np.arange(300) >= 150))
    np.testing.assert_array_equal(units.groups, np.arange(300) // 30)
    assert list(units.confounders) == ["the order of the rows"]


def test_a_date_is_a_confounder_of_subjects_that_drift_together(rng):
    X, _, subject = visits(rng, n_subjects=15, most=40, n_columns=20, even=True, shuffle=False)
    day, (shared, y) = np.arange(600) % 40, walks(rng, 40)
    dates = {"date": Annotation("date", day * 86400.0)}
    data = dataset(X + shared.to_numpy()[day] / 2, y[day] + rng.normal(size=15)[subject])
    data = replace(data, annotations=dates | {"subject": Annotation("category", subject * 1.0)})
    assert_subjects(find_units(data), subject)
    assert "date" in find_confounders(data)


def test_visits_with_dates_do_not_drift(rng):
    X, y, subject = visits(rng, shuffle=False)
    X["date"] = pd.to_datetime(10 * subject + rng.integers(30, size=len(X)), unit="D")
    assert_subjects(find_units(dataset(X, y)), subject, 0.95)


def panel(rng, n_firms=11, n_years=20):
    """A narrow table of firms over the years, in which nothing is named like a subject."""
    firm, year = np.repeat(np.arange(n_firms), n_years), np.tile(np.arange(n_years), n_firms)
    size = rng.normal(size=n_firms)[firm] + 0.03 * year
    X = pd.DataFrame({"firm": [f"F{each}" for each in firm], "year": 1990 + year})
    return X.assign(value=size + 0.2 * rng.normal(size=len(X))), size, firm


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_one_row_for_each_firm_and_year(rng, is_shuffled):
    X, y, firm = panel(rng)
    rows = rng.permutation(len(X)) if is_shuffled else np.arange(len(X))
    units = find_units(dataset(X.iloc[rows], y[rows]))
    assert_subjects(units, firm[rows])
    assert units.columns == (0,)


def test_siblings_share_their_parents_heights(rng):
    family = np.repeat(np.arange(80), rng.integers(1, 7, 80))
    father, mother = rng.normal(170, 7, (2, 80)).round()[:, family]
    X = pd.DataFrame({"home": 1 + family, "father": father, "mother": mother})
    y = (father + mother) / 2 + rng.normal(0, 5, len(X))
    assert_subjects(find_units(dataset(X, y)), family)


@pytest.mark.parametrize("seed", range(3))
def test_faint_subjects_whose_neighbours_give_the_target_away(rng):
    X, y, subject = visits(rng, n_columns=30, error=1, even=True)
    assert kept_together(find_units(dataset(X, y)), subject) > 0.6


def weeks_of_pregnancy(rng):
    weeks = rng.normal(38, 3, 800).round()
    X = noise(rng, 800, 4).assign(weeks=weeks, premature=weeks < 37)
    return X, weeks / 5 + 0.4 * rng.normal(size=800)


def sorted_by_district(rng):
    district = np.repeat(np.arange(4), 50)
    X = noise(rng, 200, 5) + 3 * rng.normal(size=(4, 5))[district]
    return X.assign(district=np.array(list("abcd"))[district]), X.m0 + 2 * district


def sorted_by_size(rng):
    size = np.sort(rng.normal(size=150))
    return (0.1 * noise(rng, 150, 6)).add(size, axis=0), size + 0.1 * rng.normal(size=150)


def factorial_design(rng):
    X = pd.DataFrame({"supplement": np.repeat(["a", "b"], 30), "dose": np.arange(60) // 10 % 3})
    return X, 5 * X.dose + rng.normal(size=60)


def dates_of_birth(rng):
    days = rng.integers(20_000, size=300)
    return noise(rng, 300, 5).assign(birth_date=pd.to_datetime(days, unit="D")), days / 365


@pytest.mark.parametrize(
    "make",
    [weeks_of_pregnancy, sorted_by_district, sorted_by_size, factorial_design, dates_of_birth],
)
def test_ordinary_layouts_are_no_subjects_and_no_clock(rng, make):
    assert find_units(dataset(*make(rng))) == Units()
