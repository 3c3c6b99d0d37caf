import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import read_frame

from kfs._core.errors import InputError
from kfs._intake.columns import Coding
from kfs._intake.in_memory import encoded, table_of

NAN = np.nan


def test_every_dtype_keeps_its_place():
    frame = pd.DataFrame(
        {
            "float": [0.5, NAN] * 3,
            "key": [f"S{row}" for row in range(6)],
            "nullable": pd.array([1, None] * 3, "Int64"),
            "flag": pd.array([None, True] * 3, "boolean"),
            "text": pd.array(["b", None, "a"] * 2, "string"),
            "coded": pd.Categorical([30, 10] * 3),
            "typed": ["1.5", 2] * 3,
            "when": pd.date_range("2024-01-01", periods=6),
        }
    )
    found = read_frame(frame)
    X, categories, set_aside = found.dataset.X, found.dataset.categories, found.set_aside
    assert found.dataset.names == tuple(frame.columns)
    assert categories == {"text": ("a", "b"), "coded": ("10", "30")}
    assert set_aside == {"key": "id", "when": "date"}
    assert_array_equal(
        X[:2], [[0.5, NAN, 1, NAN, 1, 1, 1.5, NAN], [NAN, NAN, NAN, 1, NAN, 0, 2, NAN]]
    )


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_nullable_and_arrow_backed_columns_read_like_plain_ones(backend):
    frame = pd.DataFrame({"a": [0.5, NAN, 2], "n": [1, NAN, 3], "text": ["b", None, "a"]})
    frame = frame.assign(dose=["1 mg", None, "2 mg"], when=pd.date_range("2024", periods=3))
    found = read_frame(frame.convert_dtypes(dtype_backend=backend))
    assert_array_equal(found.dataset.X, [[0.5, 1, 1, 1, NAN], [NAN] * 5, [2, 3, 0, 2, NAN]])
    assert (found.reader["units"], found.set_aside) == ({"dose": "mg"}, {"when": "date"})


def test_unnamed_and_repeated_columns_get_names():
    assert table_of(pd.DataFrame([[1, 2]])).names == ["x0", "x1"]
    assert table_of(pd.DataFrame([[1, 2]], columns=["a", "a"])).names == ["a", "a.1"]


@pytest.mark.parametrize("cell", ["n.d.", np.inf])
def test_a_stray_cell_is_named(cell):
    with pytest.raises(InputError, match="Row q, column 'a'"):
        read_frame(pd.DataFrame({"a": [1.5, cell, 2]}, index=list("pqr")))


def test_given_categories_fix_the_codes_and_an_unseen_level_is_a_gap():
    frame = pd.DataFrame({"site": ["south", "East", "west"], "zip": [7.0, 5.0, NAN]})
    with pytest.warns(UserWarning, match="'site'.*'west'"):
        X = encoded(
            table_of(frame), [0, 1], [Coding(["east", "north", "south"]), Coding(["5", "7"])]
        )
    assert_array_equal(X, [[2, 1], [0, 0], [NAN, NAN]])
