"""The long layout, and rows that sum up other rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._intake.load import load_cohort, load_dataset
from kfs._intake.new_rows import read_new_rows
from kfs._intake.options import ReadOptions

RNG = np.random.default_rng(0)
ASSAYS, IDS = ["IL6", "TNF", "CD4", "EGF"], [f"S{row}" for row in range(12)]
X = pd.DataFrame(RNG.normal(size=(12, 4)).round(3), columns=ASSAYS)
WIDE = X.assign(SampleID=IDS, y=["case", "control"] * 6)
LONG = WIDE.melt(["SampleID", "y"], var_name="Assay", value_name="NPX")
Y = ReadOptions(target=("y",))


@pytest.fixture
def write(tmp_path):
    def write(frame, name="a.csv", index=False):
        save = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
        save[name.split(".")[1]](tmp_path / name, index=index)
        return tmp_path / name

    return write


def check(loaded):
    rows = [loaded.ids.tolist().index(name) for name in IDS]
    columns = [loaded.dataset.names.index(name) for name in ASSAYS]
    assert loaded.dataset.X.shape == X.shape
    assert_allclose(loaded.dataset.X[np.ix_(rows, columns)], X)
    assert loaded.dataset.target.values[rows].tolist() == [0, 1] * 6


OLINK = LONG.assign(
    Index=np.arange(48) % 12,
    OlinkID="OID" + LONG.Assay,
    Panel="Inflammation",
    PlateID=np.where(np.arange(48) % 12 < 6, "P1", "P2"),
    LOD=RNG.normal(size=8).round(2).repeat(6),
)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
@pytest.mark.parametrize(
    "frame",
    [
        LONG.assign(y=[*LONG.y[:-1], "Control."]),
        OLINK.sample(frac=1, random_state=0),
        LONG.set_axis(["who", "y", "what", "x"], axis=1),
    ],
    ids=["a respelled label", "olink", "other names"],
)
def test_a_plain_long_layout_is_pivoted(write, frame, name):
    loaded = load_dataset(write(frame, name), Y)
    check(loaded)
    assert "long layout: 12 samples" in " ".join(loaded.notes)


def test_a_long_file_joins_its_labels_and_keeps_its_plates_for_the_checks(write):
    labels = write(WIDE[["SampleID", "y"]][::-1], "y.csv")
    loaded = load_dataset(write(OLINK.drop(columns="y")), ReadOptions(labels=labels))
    check(loaded)
    assert "PlateID" in loaded.dataset.annotations


def test_the_flag_settles_a_long_file_and_the_model_remembers_it(write):
    frame = LONG.rename(columns={"NPX": "raw"}).assign(scaled=LONG.NPX * 2)
    assert "--long 'SampleID,Assay,raw'" in load_dataset(write(frame), Y).notes[0]
    options = ReadOptions(target=("y",), long="sampleid, Assay,raw")
    check(loaded := load_dataset(write(frame), options))
    assert_allclose(load_cohort(write(frame), options, loaded).X, X)
    card = ModelCard.of(loaded.dataset, [1, 3], loaded.reader)
    one_sample = frame[frame.SampleID == "S0"]
    for new, expected in ((frame.drop(columns="y"), X), (WIDE, X), (one_sample, X[:1])):
        (rows,) = read_new_rows(write(new), ReadOptions(), card, [], [])
        assert_allclose(rows.X, expected[["TNF", "EGF"]])
        assert rows.ids.texts().tolist() == IDS[: len(expected)]


@pytest.mark.parametrize(
    ("frame", "long", "message"),
    [
        (
            pd.concat([LONG, LONG[13:14]]),
            None,
            "line 15 and line 50.*'S1' has two values for 'TNF'",
        ),
        (LONG.assign(y=["x", *LONG.y[1:]]), None, "line 2 and line 14.*of 'y'"),
        (LONG.assign(NPX=["<LOD", *LONG.NPX[1:]]), None, "line 2, column 'NPX'"),
        (LONG, "SampleID,NPX", "three different columns"),
    ],
)
def test_a_mistake_in_a_long_file_is_placed(write, frame, long, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write(frame), ReadOptions(target=("y",), long=long))


@pytest.mark.parametrize(
    "frame",
    [
        LONG.rename(columns={"Assay": "visit"}),
        LONG.rename(columns={"Assay": "tissue"}).assign(b=RNG.normal(size=48)),
        LONG.assign(y=RNG.normal(size=48)),
    ],
)
def test_visits_of_subjects_stay_rows(write, frame):
    assert load_dataset(write(frame), Y).dataset.n_rows == 48


TABLE = X.assign(y=RNG.normal(size=12).round(3)).set_axis(IDS)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize(
    "words",
    [["Mean", "SD", "Total"], TABLE.describe().index.tolist(), ["Average:", "%CV", "Mean ± SEM"]],
)
def test_summary_rows_are_left_out_and_named(write, name, words):
    frame = pd.concat([TABLE, pd.DataFrame(9.0, words, TABLE.columns)])
    for path in (write(frame, name, True), write(frame.assign(sample=frame.index), "b" + name)):
        loaded = load_dataset(path, Y)
        assert_array_equal(loaded.dataset.X, X)
        assert all(repr(word) in " ".join(loaded.notes) for word in words)


def test_summaries_under_each_group_and_beside_transposed_samples_are_left_out(write):
    means = pd.DataFrame(9.0, ["Mean", "SD"], TABLE.columns)
    frame = pd.concat([TABLE[:6], means, TABLE[6:], means])
    assert_array_equal(load_dataset(write(frame, index=True), Y).dataset.X, X)
    path = write(pd.concat([TABLE, means]).T, index=True)
    assert_array_equal(load_dataset(path, ReadOptions(("y",), transpose=True)).dataset.X, X)


@pytest.mark.parametrize(
    "names",
    [
        ["partial", "total"] * 6,
        ["partial"] * 9 + ["total"] * 3,
        ["CA", "NY", "TX", "WA", "OR", "FL", "OH", "UT", "ND", "NE", "SC", "SD"],
        ["Ann", "Bo", "Max", "Min", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ivy", "Jo"],
    ],
)
def test_names_and_levels_that_read_like_summaries_stay(write, names):
    assert load_dataset(write(TABLE.set_axis(names), index=True), Y).dataset.n_rows == 12


def test_features_in_rows_may_be_named_like_statistics(write):
    frame = TABLE.set_axis(["Mean", "Median", "y", "Variance", "Total"], axis=1).T
    loaded = load_dataset(write(frame, index=True), ReadOptions(("y",), transpose=True))
    assert loaded.dataset.names == ("Mean", "Median", "Variance")
