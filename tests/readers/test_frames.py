import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kfs._core.errors import InputError
from kfs._readers.frames import frame_to_matrix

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
    X, names, categories, set_aside = frame_to_matrix(frame)
    assert names == tuple(frame.columns)
    assert categories == {"text": ("a", "b"), "coded": ("10", "30")}
    assert set_aside == {"key": "id", "when": "date"}
    assert_array_equal(
        X[:2], [[0.5, NAN, 1, NAN, 1, 1, 1.5, NAN], [NAN, NAN, NAN, 1, NAN, 0, 2, NAN]]
    )
    assert_array_equal(frame_to_matrix(frame[:1], categories)[0], X[:1])


def test_unnamed_and_repeated_columns_get_names():
    assert frame_to_matrix(pd.DataFrame([[1, 2]]))[1] == ("x0", "x1")
    assert frame_to_matrix(pd.DataFrame([[1, 2]], columns=["a", "a"]))[1] == ("a", "a.1")


@pytest.mark.parametrize("cell", ["n.d.", np.inf])
def test_a_stray_cell_is_named(cell):
    with pytest.raises(InputError, match="Row q, column 'a'"):
        frame_to_matrix(pd.DataFrame({"a": [1.5, cell, 2]}, index=list("pqr")))


def test_given_categories_fix_the_codes_and_an_unseen_level_is_a_gap():
    frame = pd.DataFrame({"site": ["south", "East", "west"], "zip": [7.0, 5.0, NAN]})
    with pytest.warns(UserWarning, match="'site'.*'west'"):
        X, *_ = frame_to_matrix(frame, {"site": ["east", "north", "south"], "zip": ["5", "7"]})
    assert_array_equal(X, [[2, 1], [0, 0], [NAN, NAN]])
