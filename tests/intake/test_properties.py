"""Any table that pandas writes reads back equal, and any bytes give a table or a message."""

import gzip
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kfs._core.errors import InputError
from kfs._intake.load import load_dataset
from kfs._intake.options import ReadOptions

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

SIZES = st.floats(1e-90, 1e90) | st.floats(0.01, 1000).map(lambda x: round(x, 2))
NUMBERS = SIZES | SIZES.map(lambda x: -x) | st.integers(-999, 999) | st.just(np.nan)
WORDS = st.sampled_from(
    ["red", "dark blue", "a,b", "x;y", 'a "b"', "été", "two\nlines", "猫", None]
)
NAMES = st.from_regex(r"[b-hµß][a-z ,;'\"#%(.)]{0,6}[0-9]", fullmatch=True).map(
    lambda name: " ".join(name.split())
)
WRITERS = {
    "a.csv": lambda frame, path, **told: frame.to_csv(path, **told),
    "b.csv": lambda frame, path, **told: frame.to_csv(path, sep=";", decimal=",", **told),
    "c.tsv.gz": lambda frame, path, **told: frame.to_csv(path, sep="\t", na_rep="NA", **told),
    "d.csv": lambda frame, path, **told: frame.to_csv(path, encoding="utf-16", quoting=2, **told),
    "e.xlsx": lambda frame, path, **told: frame.to_excel(path, **told),
    "f.parquet": lambda frame, path, **told: frame.to_parquet(path, **told),
}


@st.composite
def frames(draw):
    n_rows = draw(st.integers(2, 5))  # more words that all differ would be taken for ids
    columns = {}
    for name in draw(st.lists(NAMES, min_size=1, max_size=4, unique=True)):
        first, kind = draw(st.sampled_from([(0.5, NUMBERS), (0.5, NUMBERS), ("red", WORDS)]))
        columns[name] = [*draw(st.lists(kind, min_size=n_rows - 1, max_size=n_rows - 1)), first]
    return pd.DataFrame(columns).assign(y=np.resize(["case", "control"], n_rows))


@settings(seeded, max_examples=80)
@given(frames(), st.sampled_from(list(WRITERS)), st.booleans())
def test_what_pandas_writes_reads_back_equal(tmp_path, frame, name, index):
    WRITERS[name](frame, tmp_path / name, index=index)
    data = load_dataset(tmp_path / name, ReadOptions(target=("y",))).dataset
    assert data.names == tuple(frame.columns[:-1])
    assert [data.target.classes[code] for code in data.target.values] == frame.y.tolist()
    for values, column in zip(data.X.T, data.names, strict=True):
        if levels := data.categories.get(column):
            words = [None if np.isnan(code) else levels[int(code)] for code in values]
            assert words == [None if pd.isna(word) else word for word in frame[column]]
        else:
            assert_allclose(values, frame[column], rtol=1e-14)


STARTS = {
    "a.csv": b"id,a,b,y\ns1,1,u,0\ns2,2.5,v,1\n",
    "b.csv": b"",
    "long.csv": b"id,assay,value,y\n"
    + b"".join(b"s%d,%c,%d,%d\n" % (n % 2, 97 + n // 2, n * n, n % 2) for n in range(6)),
    "a.arff": b"@relation r\n@attribute a real\n@attribute y {0,1}\n@data\n1,0\n2,1\n",
    "a.svm": b"0 1:2\n1 2:3\n",
    "a.txt": b'!Series_title\n!Sample_characteristics_ch1\t"y: 0"\t"y: 1"\n'
    b"!series_matrix_table_begin\nID\tA\tB\np\t1\t2\n!series_matrix_table_end\n",
}
PIECES = st.binary(max_size=4) | st.sampled_from(
    [
        *(bytes([code]) for code in b",,;\t \n\n\r\"'#!%{}:?.-01y\0"),
        *b"NA Mean Total 1e999 1e-400 2024-01-31 -99 sep=; @attribute @data inf".split(),
    ]
)


@pytest.mark.parametrize("name", STARTS)
@settings(seeded, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9), PIECES), max_size=12), st.data())
def test_any_bytes_give_a_table_or_a_message(tmp_path, name, edits, data):
    content = bytearray(STARTS[name])
    for at, n_removed, piece in edits:
        content[at : at + n_removed // 2] = piece
    pack = data.draw(st.sampled_from([bytes, bytes, gzip.compress]))
    (tmp_path / name).write_bytes(pack(content))
    told = [{}, {}, {"transpose": True}, {"labels": tmp_path / name}, {"task": "reconstruction"}]
    with suppress(InputError):
        options = ReadOptions(target=("y",), **data.draw(st.sampled_from(told)))
        found = load_dataset(tmp_path / name, options).dataset
        assert found.X.shape == (len(found.target.values), len(found.names))
