"""Every format gives the same table, and refuses damage, pickles and input past the limits."""

import bz2
import gzip
import lzma
import pickle
import struct
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from kfs._core.errors import InputError
from kfs._intake.formats import decoding, parquet
from kfs._intake.load import load_cohort, load_dataset
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits

anndata.settings.allow_write_nullable_strings = True  # pandas 3's text

X = np.array([[0, 2, 0], [4, 0, 1], [0, 0, 7], [3, 5, 0]])
Y = np.array([1, 2, 2, 1])
FRAME = pd.DataFrame(X, columns=["x0", "x1", "x2"]).assign(y=Y)


def save_v73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, array in arrays.items():
            if sparse.issparse(array):
                group, array = file.create_group(key), sparse.csc_array(array)
                group.attrs["MATLAB_sparse"] = array.shape[0]
                group.update({"data": array.data, "ir": array.indices, "jc": array.indptr})
            elif array.dtype == object:
                texts = [
                    file.create_dataset(f"#refs#/{key}{index}", data=[[ord(c)] for c in text])
                    for index, text in enumerate(array)
                ]
                for text in texts:
                    text.attrs["MATLAB_class"] = b"char"
                file.create_dataset(key, data=[[t.ref for t in texts]], dtype=h5py.ref_dtype)
                file[key].attrs["MATLAB_class"] = b"cell"
            else:
                file[key] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_sparse_npz(path, **extra):
    sparse.save_npz(path, sparse.csc_array(X))
    np.savez(path, **dict(np.load(path)), **extra)


def save_h5ad(path, matrix):
    rows = pd.DataFrame({"y": Y, "donor": list("aabb")}, index=list("pqrs"))
    anndata.AnnData(matrix, rows, pd.DataFrame(index=FRAME.columns[:3])).write_h5ad(path)


def save_folder(path):
    path.mkdir()
    FRAME[:1].to_parquet(path / "part-2.parquet")
    FRAME[1:].iloc[:, ::-1].astype({"x0": float}).to_parquet(path / "part-10.parquet")
    (path / "_SUCCESS").touch()


def save_hive(path):
    path.mkdir()
    FRAME[:1].to_parquet(path / "000000_0")
    FRAME[1:].to_parquet(path / "000001_0")
    (path / "README").write_text("Not a part")


LIBSVM = b"1 2:2\n2 1:4 3:1\n2 3:7\n1 1:3 2:5\n"
WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_csv().encode(), mtime=0)),
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": FRAME.to_parquet,
    "folder": save_folder,
    "hive folder": save_hive,
    "a.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "a.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "a.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "a.npz": lambda path: np.savez_compressed(path, X=X.astype(np.uint8), y=Y),
    "records.npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "a.mat": lambda path: savemat(path, {"X": X.astype(np.int16), "Y": Y[:, None]}),
    "fea.mat": lambda path: savemat(path, {"fea": X * 1.0, "gnd": Y * 1.0}, do_compression=True),
    "v73.mat": lambda path: save_v73(path, X=X.astype(np.uint8), Y=Y[:, None]),
    "a.h5ad": lambda path: save_h5ad(path, X.astype(np.float32)),
    "sparse.npz": lambda path: save_sparse_npz(path, y=Y),
    "sparse.mat": lambda path: savemat(path, {"X": sparse.csc_array(X * 1.0), "Y": Y}),
    "sparse73.mat": lambda path: save_v73(path, fea=sparse.csc_array(X * 1.0), gnd=Y[None]),
    "sparse.h5ad": lambda path: save_h5ad(path, sparse.csc_matrix(X * 1.0)),
    "sparse.txt": lambda path: path.write_bytes(LIBSVM),
    "sparse.bin.gz": lambda path: path.write_bytes(gzip.compress(LIBSVM, mtime=0)),
}


def options_for(name):
    return ReadOptions(target=() if name.endswith((".mat", ".npz", ".txt")) else ("y",))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_table(files, name):
    dataset = load_dataset(files / name, options_for(name)).dataset
    assert isinstance(dataset.X, sparse.csr_array if "sparse" in name else np.ndarray)
    assert dataset.X.dtype.kind == "f"
    assert_array_equal(sparse.csr_array(dataset.X).toarray(), X)
    assert dataset.names == ("x0", "x1", "x2")
    assert dataset.target.classes == (1, 2) and type(dataset.target.classes[0]) is int
    assert dataset.target.values.tolist() == [0, 1, 1, 0]


FILES = [name for name in WRITERS if "folder" not in name]


@pytest.mark.parametrize("name", [n for n in FILES if not n.endswith((".csv", ".txt"))])
def test_a_cut_file_is_refused(files, tmp_path, name):
    content = (files / name).read_bytes()
    (tmp_path / name).write_bytes(content[:-9])
    with pytest.raises(InputError, match="cut short"):
        load_dataset(tmp_path / name, options_for(name))


# An uncompressed .mat file has no checksum, and SciPy trusts its framing.
@pytest.mark.parametrize("name", [name for name in FILES if name not in ("a.mat", "sparse.mat")])
def test_a_damaged_file_gives_a_table_or_a_message(files, tmp_path, name):
    random = np.random.default_rng(0)
    for _ in range(12):
        content = np.frombuffer((files / name).read_bytes(), np.uint8).copy()
        content[random.integers(len(content), size=3)] = random.integers(256, size=3)
        (tmp_path / name).write_bytes(content.tobytes())
        try:
            dataset = load_dataset(tmp_path / name, options_for(name)).dataset
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert dataset.X.shape == (len(dataset.target.values), len(dataset.names))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no file"):
        load_dataset(tmp_path / "absent.csv", ReadOptions())


def test_images_are_flattened_and_take_labels_from_a_second_array(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(24, dtype=np.uint8).reshape(4, 2, 3))
    np.save(tmp_path / "y.npy", np.array(["a", "b", "b", "a"]))
    loaded = load_dataset(tmp_path / "x.npy", ReadOptions(labels=tmp_path / "y.npy"))
    assert (loaded.image_shape, loaded.dataset.X.dtype) == ((2, 3), np.float32)
    assert loaded.dataset.X[1].tolist() == [6, 7, 8, 9, 10, 11]
    assert loaded.dataset.target.classes == ("a", "b")


def test_a_sparse_archive_without_labels_needs_a_labels_file(tmp_path):
    save_sparse_npz(tmp_path / "x.npz")
    (tmp_path / "y.csv").write_text("1\n2\n2\n1\n")
    with pytest.raises(InputError, match="--labels"):
        load_dataset(tmp_path / "x.npz", ReadOptions())
    loaded = load_dataset(tmp_path / "x.npz", ReadOptions(labels=tmp_path / "y.csv"))
    assert loaded.dataset.X.nnz == 6


@pytest.mark.parametrize("save", [lambda path, **arrays: savemat(path, arrays), save_v73])
def test_matlab_cells_of_text_and_samples_in_columns(tmp_path, save):
    labels, names = np.array(["ab", "猫", "猫", "ab"], object), np.array(["p", "qq", "r"], object)
    save(tmp_path / "a.mat", X=X.T, Y=labels, names=names)
    with pytest.raises(InputError, match="--transpose"):
        load_dataset(tmp_path / "a.mat", ReadOptions())
    dataset = load_dataset(tmp_path / "a.mat", ReadOptions(transpose=True)).dataset
    assert (dataset.names, dataset.target.classes) == (("p", "qq", "r"), ("ab", "猫"))
    assert_array_equal(dataset.X, X)


def test_other_arrays_and_annotations_can_take_roles(files, tmp_path):
    np.savez(tmp_path / "a.npz", X=X, dose=X[:, :2] / 2, donor=list("aabb"))
    dataset = load_dataset(tmp_path / "a.npz", ReadOptions(target=("dose",), group="donor")).dataset
    assert (dataset.target.names, dataset.groups.tolist()) == (("dose0", "dose1"), [0, 0, 1, 1])
    loaded = load_dataset(files / "a.h5ad", ReadOptions(target=("y",), group="donor"))
    assert (loaded.ids.tolist(), loaded.dataset.groups.tolist()) == (list("pqrs"), [0, 0, 1, 1])


def test_an_annotation_takes_the_role_and_its_namesake_gene_stays_a_feature(tmp_path):
    rows = pd.DataFrame({"type": list("uvvu")}, index=list("pqrs"))
    anndata.AnnData(X * 1.0, rows, pd.DataFrame(index=["a", "type", "b"])).write_h5ad(
        path := tmp_path / "a.h5ad"
    )
    dataset = load_dataset(path, ReadOptions(target=("type",))).dataset
    assert (dataset.names, dataset.target.classes) == (("a", "type", "b"), ("u", "v"))
    assert_array_equal(dataset.X, X)
    options = ReadOptions(target=("type",), drop=("type",))
    assert load_dataset(path, options).dataset.names == ("a", "b")


def add_matlab_string(path, name):
    """As MATLAB saves an object: a reference under its name, and a nameless store at the end."""

    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def matrix(array_class, *parts):
        return element(14, element(6, struct.pack("<II", array_class, 0)) + b"".join(parts))

    def nameless(array_class, kind, content, length):
        shape = element(5, struct.pack("<ii", length, 1))
        return matrix(array_class, shape, element(1, b""), element(kind, content))

    reference = nameless(13, 6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1), 6)
    string = matrix(17, *(element(1, text) for text in (name, b"MCOS", b"string")), reference)
    path.write_bytes(path.read_bytes() + string + nameless(9, 2, bytes(8), 8))


def test_a_matlab_string_is_passed_over_and_named_when_it_is_missed(tmp_path):
    savemat(path := tmp_path / "a.mat", {"X": X, "y": Y, "about": {"by": "me"}})
    add_matlab_string(path, b"note")
    assert_array_equal(load_dataset(path, ReadOptions()).dataset.X, X)
    savemat(path, {"X": X})
    add_matlab_string(path, b"y")
    with pytest.raises(InputError, match=r"MATLAB strings.*cellstr"):
        load_dataset(path, ReadOptions())


@pytest.mark.parametrize("levels", [["donor", "visit"], [None, None]])
def test_every_level_of_a_pandas_index_is_set_aside(tmp_path, levels):
    frame = FRAME.set_axis(pd.MultiIndex.from_product([["p", "q"], [1, 2]], names=levels))
    frame.to_parquet(tmp_path / "a.parquet")
    frame.rename_axis([None, None]).to_csv(tmp_path / "a.csv")
    for path in tmp_path.iterdir():
        loaded = load_dataset(path, ReadOptions(target=("y",)))
        assert (loaded.dataset.X.tolist(), len(loaded.set_aside)) == (X.tolist(), 2)


def test_h5ad_without_its_extra_says_what_to_install(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    with pytest.raises(InputError, match=r"kfs\[h5ad\]"):
        load_dataset(files / "a.h5ad", ReadOptions())


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
def test_clinical_files_bring_their_value_labels_and_missing_values(tmp_path, name):
    gap = -1 if name == "a.sav" else "a"
    frame = pd.DataFrame({"sex": [1, 2, 2, 1], "pain": [0, 4, gap, 10], "y": [2, 1, 1, 2]})
    labels = {"sex": {1: "male", 2: "female"}, "pain": {0: "none"}, "y": {1: "case", 2: "control"}}
    write = getattr(pyreadstat, f"write_{name[2:]}")
    missing = {"missing_ranges" if name == "a.sav" else "missing_user_values": {"pain": [gap]}}
    write(frame, tmp_path / name, variable_value_labels=labels, **missing)
    dataset = load_dataset(tmp_path / name, ReadOptions(target=("y",))).dataset
    assert dataset.categories == {"sex": ("female", "male")}
    assert_array_equal(dataset.X, [[1, 0], [0, 4], [0, np.nan], [1, 10]])
    assert (dataset.target.classes, dataset.target.values.tolist()) == (
        ("case", "control"),
        [1, 0, 0, 1],
    )


def test_a_clinical_file_without_its_extra_says_what_to_install(files, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"kfs\[clinical\]"):
        load_dataset(files / "a.sav", ReadOptions())


def test_a_wide_and_empty_sparse_file_has_only_the_columns_that_it_uses(tmp_path):
    (tmp_path / "train").write_text("-1 1:1 4900000:2\n+1 7:5\n")
    (tmp_path / "test").write_text("+1 3:1 7:8\n")
    like = load_dataset(tmp_path / "train", ReadOptions())
    assert like.dataset.names == ("x0", "x6", "x4899999")
    assert like.dataset.X.toarray().tolist() == [[1, 0, 2], [0, 5, 0]]
    assert load_cohort(tmp_path / "test", ReadOptions(), like).X.toarray().tolist() == [[0, 8, 0]]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_packed_text_is_measured_by_its_start(tmp_path, monkeypatch, pack):
    """The damage at its end would get another message."""
    monkeypatch.setattr(decoding, "_CHUNK", 2**18)
    monkeypatch.setattr(limits, "MAX_BYTES", 2**21)
    (tmp_path / "a.csv.z").write_bytes((pack(b"0,0\n" * 2**14) * 64)[:-9])
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        load_dataset(tmp_path / "a.csv.z", ReadOptions())


def test_a_libsvm_cohort_has_the_base_and_width_of_training(tmp_path):
    (tmp_path / "train").write_text("-1 0:1 3:2\n+1 1:5\n")
    (tmp_path / "test").write_text("+1 1:7 2:8\n")
    like = load_dataset(tmp_path / "train", ReadOptions())
    cohort = load_cohort(tmp_path / "test", ReadOptions(), like, None)
    assert cohort.X.toarray().tolist() == [[0, 7, 8, 0]]
    assert (cohort.target.classes, cohort.target.values.tolist()) == ((-1, 1), [1])


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csc_array])
def test_infinity_in_an_array_is_placed(tmp_path, wrap):
    savemat(tmp_path / "a.mat", {"X": wrap(np.where(X == 7, np.inf, X)), "Y": Y})
    with pytest.raises(InputError, match="row 3, column 'x2'"):
        load_dataset(tmp_path / "a.mat", ReadOptions())


def test_the_sheet_with_the_target_is_read_and_a_tie_needs_the_flag(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"note": ["a", "b"], "by": ["c", "d"]}).to_excel(book, sheet_name="Notes")
        FRAME.assign(x0=["1,5", 0.25, "2,5", 3]).to_excel(book, sheet_name="One", index=False)
        FRAME.assign(z=Y).to_excel(book, sheet_name="Two", index=False)
    assert load_dataset(path, ReadOptions(target=("z",))).dataset.X.shape == (4, 4)
    with pytest.raises(InputError, match="--sheet"):
        load_dataset(path, ReadOptions(target=("y",)))
    dataset = load_dataset(path, ReadOptions(target=("y",), sheet="one")).dataset
    assert dataset.X[:, 0].tolist() == [1.5, 0.25, 2.5, 3]


def test_a_stray_cell_in_a_sheet_has_the_sheets_row_number(tmp_path):
    FRAME.assign(x1=[1, "n.d.", 2, 3]).to_excel(tmp_path / "a.xlsx", startrow=4, index=False)
    with pytest.raises(InputError, match="row 7, column 'x1'"):
        load_dataset(tmp_path / "a.xlsx", ReadOptions(target=("y",)))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pkl", "pickle.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    trap = np.array([[Trap(tmp_path / "sprung")] * 2] * 4)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", X=trap, y=Y)
    for other in ("a.pkl", "pickle.npz"):
        (tmp_path / other).write_bytes(pickle.dumps(trap))
    with pytest.raises(InputError, match=r"pickle"):
        load_dataset(tmp_path / name, ReadOptions())
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 20), ("MAX_VALUES", 5)])
@pytest.mark.parametrize("name", [name for name in FILES if name != "a.parquet"])
def test_input_past_a_limit_is_refused(files, monkeypatch, name, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="limit"):
        load_dataset(files / name, options_for(name))


def test_archives_are_measured_unpacked(tmp_path, monkeypatch):
    zeros = np.zeros((1000, 100))
    np.savez_compressed(tmp_path / "a.npz", X=zeros)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 100_000))
    with h5py.File(tmp_path / "v73.mat", "w") as file:
        file.create_dataset("X", data=zeros, compression="gzip")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 400_000)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    for path in tmp_path.iterdir():
        assert path.stat().st_size < limits.MAX_BYTES
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            load_dataset(path, ReadOptions())


def test_small_files_that_span_huge_tables_are_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", 1
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.svm").write_text("1 2000000000:1\n2 1:1\n")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit"):
            load_dataset(path, ReadOptions())


@pytest.fixture
def long_frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 5)), columns=list("abcde"))
    frame.loc[7, "b"] = np.nan
    return frame.assign(
        key=[f"k{row}" for row in range(3000)],
        site=["north"] * 2990 + ["east", None] * 5,
        smoker=pd.array([True, False, None] * 1000),
        seen=pd.Timestamp("2024-01-01"),
        y=["u", "v", "u", None] * 750,
    )


@pytest.mark.parametrize("spilled", [False, True])
def test_a_large_parquet_file_streams_the_same_values(tmp_path, monkeypatch, long_frame, spilled):
    path, options = tmp_path / "a.parquet", ReadOptions(target=("y",))
    long_frame.to_parquet(path, row_group_size=1700)
    whole = load_dataset(path, options)
    monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
    monkeypatch.setattr(parquet, "BLOCK_VALUES", 4000)
    if spilled:
        monkeypatch.setattr(parquet, "MAX_DECODER_BYTES", 50_000)
    streamed = load_dataset(path, options)

    assert streamed.dataset.categories == {"site": ("east", "north")}
    assert streamed.set_aside == whole.set_aside == {"key": "id", "seen": "date"}
    assert streamed.n_gaps == whole.n_gaps > 0
    stream = pickle.loads(pickle.dumps(streamed.dataset.X))
    assert stream.shape == (2250, 7)
    columns = np.array([5, 0, 6, 1, 3, 4])
    with ThreadPoolExecutor(2) as pool:
        for blocks in pool.map(lambda _: list(stream.blocks(columns)), range(2)):
            assert max(map(len, blocks)) <= 250 and blocks[0].dtype == np.float64
            assert_array_equal(np.concatenate(blocks), whole.dataset.X[:, columns])


def test_a_stream_is_checked_to_its_end_before_training(tmp_path, monkeypatch, long_frame):
    long_frame.loc[2900, "c"] = np.inf
    long_frame.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
    monkeypatch.setattr(parquet, "BLOCK_VALUES", 4000)
    with pytest.raises(InputError, match="row 2,901, column 'c'"):
        load_dataset(tmp_path / "a.parquet", ReadOptions(target=("y",)))


def test_parquet_folders_name_columns_and_an_index_names_rows(tmp_path):
    pq.write_to_dataset(pa.table(FRAME), tmp_path / "parts", partition_cols=["y"])
    dataset = load_dataset(tmp_path / "parts", ReadOptions(target=("y",))).dataset
    assert (dataset.X.tolist(), dataset.target.classes) == (X[[0, 3, 1, 2]].tolist(), (1, 2))

    FRAME.set_axis(list("pqrs")).T.to_parquet(tmp_path / "t.parquet")
    loaded = load_dataset(tmp_path / "t.parquet", ReadOptions(target=("y",), transpose=True))
    assert (loaded.dataset.X.tolist(), loaded.ids.tolist()) == (X.tolist(), list("pqrs"))
