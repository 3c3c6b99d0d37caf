"""A column has one name and one meaning, from any frame through ONNX to kfs-predict."""

import io
import json

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import noise, planted, run

from kfs import KFSRegressor, OrthogonalSelector, Predictor, StabilitySelector

# Six labels, and the names that they must have everywhere.
LABELS = {
    "unnamed": (pd.RangeIndex(6), [f"x{n}" for n in range(6)]),
    "integers": (pd.RangeIndex(400, 412, 2), [str(n) for n in range(400, 412, 2)]),
    "from one": (pd.Index([1, 2, 3, 4, 5, 6]), list("123456")),
    "floats": (pd.Index(np.arange(6) / 2), ["0.0", "0.5", "1.0", "1.5", "2.0", "2.5"]),
    "days": (pd.date_range("2024-01-01", periods=6), [f"2024-01-0{n}" for n in range(1, 7)]),
    "mixed": (
        pd.Index(["a", 7, "b,c", 2.5, "TNF-α", " d"]),
        ["a", "7", "b,c", "2.5", "TNF-α", " d"],
    ),
    "repeated": (pd.Index(["a", "a", "b", "a ", "c", "b"]), ["a", "a.1", "b", "a.2", "c", "b.1"]),
}
CASES = [(labels, "pandas") for labels in LABELS] + [("unnamed", "array")]
CASES += [("mixed", "polars"), ("mixed", "arrow")]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CASES)), ids=map("-".join, CASES))
def test_names_and_predictions_survive_the_round_trip(workdir, seed, case):
    (labels, names), kind, rng = LABELS[case[0]], case[1], np.random.default_rng(seed)
    frame = noise(60, 6, seed)
    wanted = np.sort(rng.choice(6, 3, replace=False))
    y = frame.iloc[:, wanted].sum(axis=1).to_numpy()
    if kind != "array":
        text = frame.columns[wanted[0]]
        frame[text] = np.where(frame[text] > 0, "high", "low")
    frame = frame.mask(rng.random(frame.shape) < 0.03)
    frame.iloc[rng.integers(60)] = np.nan
    frame.columns = labels if kind in ("pandas", "array") else names
    convert = {
        "pandas": pd.DataFrame,
        "array": np.array,
        "polars": pl.from_pandas,
        "arrow": pa.table,
    }
    X = convert[kind](frame)

    model = KFSRegressor(3, keep=np.isin(range(6), wanted), random_state=0).fit(X, y)
    model.export("m.onnx")
    stored = {entry.key: entry.value for entry in onnx.load("m.onnx").metadata_props}
    expected_names, expected = [names[at] for at in wanted], model.predict(X)
    assert list(model.get_feature_names_out()) == json.loads(stored["kfs.features"])
    assert Predictor("m.onnx").features == expected_names
    assert_allclose(Predictor("m.onnx").predict(X), expected, atol=1e-4)

    frame.to_csv("whole.csv", index=False)
    frame.to_csv("indexed.csv", sep=";", decimal=",")
    frame.set_axis(names, axis=1).iloc[:, wanted[::-1]].to_parquet("panel.parquet")
    frame.set_axis(names, axis=1).iloc[:, wanted].to_csv("panel.csv", index=False)
    for file in ("whole.csv", "indexed.csv", "panel.parquet", "panel.csv"):
        written = pd.read_csv(io.StringIO(run(f"kfs-predict m.onnx {file}").stdout))
        assert_allclose(written["prediction"], expected, atol=1e-4, err_msg=file)


def test_integer_labels_in_another_order_are_refused():
    X, y = planted(60, 8)
    X.columns = range(400, 408)
    selector = OrthogonalSelector(1).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["401"]
    with pytest.raises(ValueError, match="'407' where training had '400'"):
        selector.transform(X.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore:Column 'seen'")
@pytest.mark.parametrize(
    "selector",
    [
        KFSRegressor(2, random_state=0),
        OrthogonalSelector(2),
        StabilitySelector(OrthogonalSelector(2), n_resamples=2, random_state=0),
    ],
    ids=lambda selector: type(selector).__name__,
)
def test_transform_gives_floats_whatever_the_other_columns_are(selector):
    X, y = planted(200, 8)
    X = X.assign(flag=X.c0 > 0, n=(X.c2 > 0) * 2, seen=pd.date_range("2024", periods=200))
    selector.fit(X.convert_dtypes(dtype_backend="pyarrow"), y.astype("Float64"))
    X.loc[3, ["c1", "n"]] = np.nan
    converted = [X.convert_dtypes(dtype_backend=name) for name in ("pyarrow", "numpy_nullable")]
    for frame in (X, *converted, pl.from_pandas(X), pa.table(X)):
        panel = selector.transform(frame)
        assert panel.dtype == np.float64
        assert_array_equal(panel, X[["c1", "c4"]])
    assert selector.set_output(transform="pandas").transform(X).equals(X[["c1", "c4"]])
    assert selector.set_output(transform="polars").transform(pl.from_pandas(X)).shape == (200, 2)


def test_a_selected_text_column_stays_text_with_nan_for_its_gaps():
    X = pd.DataFrame({"site": pd.array(["a", "b", None] * 10, "string"), "n": range(0, 60, 2)})
    panel = KFSRegressor(2, random_state=0).fit(X, noise(30, 1).c0).transform(X)
    assert panel[1].tolist() == ["b", 2] and np.isnan(panel[2, 0])
    with pytest.raises(ValueError, match="'site' holds text"):
        OrthogonalSelector(1).fit(X, noise(30, 1).c0)
