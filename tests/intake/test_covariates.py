"""Covariates, unused columns and events that are coded in words."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kfs._core import matrix
from kfs._core.errors import InputError
from kfs._intake.load import load_cohort, load_dataset
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits

RNG = np.random.default_rng(0)
IDS = [f"s{row}" for row in range(12)]
GENES = pd.DataFrame(RNG.poisson(2, (12, 3)), pd.Index(IDS, name="id"), ["a", "b", "c"])
SAMPLES = pd.DataFrame(
    {"y": ["case", "control"] * 6, "age": RNG.uniform(30, 70, 12), "sex": list("FFM") * 4},
    GENES.index,
)
EXPECTED = np.column_stack([GENES, SAMPLES.age, SAMPLES.sex == "M"])


def dense(data, columns=None):
    columns = np.arange(len(data.names)) if columns is None else np.array(columns)
    return matrix.read(data.X, np.arange(data.n_rows), columns)


@pytest.fixture(params=["data", "labels", "parquet", "obs"])
def cohort(request, tmp_path, monkeypatch):
    """The same cohort with its covariates in each place: its data file, and its labels file."""
    path, labels = tmp_path / "data.csv", tmp_path / "labels.csv"
    SAMPLES[::-1].to_csv(labels)
    if request.param == "data":
        GENES.join(SAMPLES).to_csv(path)
        return path, None
    if request.param == "obs":
        anndata = pytest.importorskip("anndata")
        X = sparse.csr_matrix(GENES.to_numpy(float))
        with anndata.settings.override(allow_write_nullable_strings=True):
            anndata.AnnData(X, SAMPLES.copy(), GENES.T[[]]).write_h5ad(tmp_path / "data.h5ad")
        return tmp_path / "data.h5ad", None
    if request.param == "parquet":
        monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
        GENES.to_parquet(path := tmp_path / "data.parquet")
    else:
        GENES.to_csv(path)
    return path, labels


def test_covariates_come_from_any_place_and_a_cohort_may_keep_them_elsewhere(cohort, tmp_path):
    path, labels = cohort
    options = ReadOptions(target=("y",), labels=labels, covariates=("AGE,sex",))
    loaded = load_dataset(path, options)
    assert (loaded.dataset.names, loaded.covariates) == (("a", "b", "c", "age", "sex"), (3, 4))
    assert loaded.dataset.categories == {"sex": ("F", "M")}
    for columns in ([0, 1, 2, 3, 4], [1, 4], [3]):
        assert_allclose(dense(loaded.dataset, columns), EXPECTED[:, columns])
    assert_allclose(dense(load_cohort(path, options, loaded, labels)), EXPECTED)

    SAMPLES[["sex"]].join(GENES).to_csv(test := tmp_path / "test.csv")
    SAMPLES[["age", "y"]][::-1].to_csv(test_labels := tmp_path / "test_labels.csv")
    assert_allclose(dense(load_cohort(test, options, loaded, test_labels)), EXPECTED)
    with pytest.raises(InputError, match=r"'age' aren't in test\.csv.*--test-labels"):
        load_cohort(test, options, loaded)


def test_a_numeric_covariate_leaves_a_matrix_sparse(tmp_path):
    sparse.save_npz(tmp_path / "X.npz", sparse.csr_array(GENES.to_numpy(float)))
    SAMPLES[["y", "age"]].to_csv(labels := tmp_path / "labels.csv", index=False)
    data = load_dataset(tmp_path / "X.npz", ReadOptions(labels=labels, covariates=("age",))).dataset
    assert isinstance(data.X, sparse.csr_array)
    assert_allclose(data.X.toarray(), EXPECTED[:, :4])


@pytest.fixture
def load(tmp_path):
    def load(columns, **options):
        GENES.to_csv(tmp_path / "data.csv")
        SAMPLES.assign(**columns).to_csv(labels := tmp_path / "labels.csv")
        options |= {"duration": "age"} if "event" in options else {"target": ("y",)}
        return load_dataset(tmp_path / "data.csv", ReadOptions(labels=labels, **options))

    return load


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": ("y",)}, "also the target"),
        ({"covariates": ("age",), "drop": ("age",)}, "also in --drop"),
        ({"covariates": ("ages",)}, "Did you mean 'age'"),
        ({"covariates": ("day",)}, r"\(date\).*--categorical 'day'"),
    ],
)
def test_what_cannot_be_a_covariate_is_refused(load, options, message):
    with pytest.raises(InputError, match=message):
        load({"day": ["2024-01-05", "2024-02-05"] * 6}, **options)


def test_a_gene_never_stands_for_a_covariate_of_its_name(load, tmp_path):
    GENES.join(SAMPLES.y).to_csv(test := tmp_path / "test.csv")
    options = ReadOptions(target=("y",))
    loaded = load({"a": ["mutant", "wild", "Wild"] * 4}, covariates=("a",))
    assert (loaded.dataset.names, loaded.set_aside["a"]) == (
        ("b", "c", "a"),
        "namesake of a covariate",
    )
    assert loaded.dataset.categories == {"a": ("Wild", "mutant")}
    with pytest.raises(InputError, match="'a' was not the data's column"):
        load_cohort(test, options, loaded)
    copied = load({"a": GENES.a}, covariates=("a",))
    assert_array_equal(load_cohort(test, options, copied).X, GENES[["b", "c", "a"]])


def test_unused_columns_follow_the_kept_rows_and_are_never_refused(load):
    columns = {"y": ["", *SAMPLES.y[1:]], "bmi": [*range(20, 42, 2), ">50"], "n": range(12)}
    columns |= {"site": "Oslo", "tube": [f"t{row}" for row in range(12)], "arm": list("AB") * 6}
    found = load(columns, drop=("arm",)).dataset.annotations
    kinds = {
        "id": "id",
        "age": "number",
        "sex": "category",
        "bmi": "number",
        "n": "id",
        "tube": "id",
    }
    assert {name: annotation.kind for name, annotation in found.items()} == kinds
    assert_array_equal(found["sex"].values, SAMPLES.sex[1:] == "M")
    assert_array_equal(found["bmi"].values, [*range(22, 42, 2), np.nan])


@pytest.mark.parametrize(
    ("status", "value", "events"),
    [
        (["Dead", "Alive", "dead", ""], "Dead", [1, 0, 1]),
        ([2.0, 1.0, np.nan, 1.0], "2", [1, 0, 0]),
        (["1:DECEASED", "0:LIVING"] * 2, "1:DECEASED", [1, 0, 1, 0]),
    ],
)
def test_an_event_in_other_codes_is_suggested_and_then_read(load, status, value, events):
    with pytest.raises(InputError, match=f"--event status={value}"):
        load({"status": status * 3}, event="status")
    target = load({"status": status * 3}, event=f"status={value}").dataset.target
    assert target.values[:, 0].tolist() == events * 3


STATUS = {"status": ["Dead", "Alive", "Unknown", "Deceased"] * 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": "status=Died"}, r"no row of labels\.csv has 'Died'.*'Alive', 'Dead'"),
        ({"event": "status=Dead"}, "'Alive', 'Deceased', 'Unknown'.*--censored"),
        ({"event": "status=Dead", "censored": "Living"}, "--censored: no row.*'Living'"),
        ({"event": "status=Dead", "censored": "Alive,dead"}, "'Dead' is in --event and in"),
        ({"event": "status", "censored": "Alive"}, "needs the event's value"),
        ({"event": "CNSR"}, "--event CNSR=0 or --event CNSR=1"),
    ],
)
def test_which_rows_had_the_event_is_never_guessed(load, options, message):
    with pytest.raises(InputError, match=message):
        load(STATUS | {"CNSR": [0, 1] * 6}, **options)


def test_values_that_are_neither_the_event_nor_censored_are_missing(load):
    loaded = load(STATUS, event="status=Dead, Deceased", censored="alive")
    assert loaded.dataset.target.values[:, 0].tolist() == [1, 0, 1] * 3
    assert "'Unknown' as missing" in " ".join(loaded.notes)
