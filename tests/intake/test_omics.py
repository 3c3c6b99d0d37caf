"""Files as sequencing tools, GEO and Weka write them."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._intake.load import load_dataset
from kfs._intake.new_rows import read_new_rows
from kfs._intake.options import ReadOptions

anndata.settings.allow_write_nullable_strings = True  # pandas 3's text

X = np.array([[0, 2, 0], [4, 0, 1], [0, 0, 7], [3, 5, 0]])
GENES, CELLS, KINDS = ("TP53", "NA", "CD4"), ["S1", "S2", "S3", "S4"], list("uvvu")


@pytest.fixture
def labels(tmp_path):
    pd.DataFrame({"sample": CELLS, "kind": KINDS})[::-1].to_csv(tmp_path / "y.csv", index=False)
    return tmp_path / "y.csv"


def check(loaded, values=X, names=GENES):
    assert loaded.dataset.names == names
    assert_array_equal(sparse.csr_array(loaded.dataset.X).toarray(), values)
    assert (loaded.ids.tolist(), loaded.dataset.target.values.tolist()) == (CELLS, [0, 1, 1, 0])


def rows_to_predict(path, loaded):
    """What kfs-predict, without any flag, would give a model of all the columns."""
    card = ModelCard.of(loaded.dataset, range(len(loaded.dataset.names)), loaded.reader)
    (rows,) = read_new_rows(path, ReadOptions(), card, [], [])
    return sparse.csr_array(rows.X).toarray()


def test_a_layer_or_raw_takes_the_place_of_x_also_when_predicting(tmp_path):
    rows, path = pd.DataFrame({"kind": KINDS}, index=CELLS), tmp_path / "a.h5ad"
    cells = anndata.AnnData(sparse.csr_matrix(X * 1.0), rows, pd.DataFrame(index=list(GENES)))
    cells.raw = cells
    cells = cells[:, :2].copy()
    cells.layers["counts"] = 10 * X[:, :2]
    cells.write_h5ad(path)
    for layer, values in ((None, X[:, :2]), ("counts", 10 * X[:, :2]), ("raw", X)):
        loaded = load_dataset(path, ReadOptions(target=("kind",), layer=layer))
        check(loaded, values, GENES[: values.shape[1]])
        assert_array_equal(rows_to_predict(path, loaded), values)
    with pytest.raises(InputError, match="takes 'X', 'raw', 'counts'"):
        load_dataset(path, ReadOptions(target=("kind",), layer="spliced"))


def test_an_h5ad_from_before_anndata_had_encodings(tmp_path):
    genes = np.array([(gene,) for gene in GENES], [("index", "S4")])
    with h5py.File(path := tmp_path / "old.h5ad", "w") as file:
        file["X"], file["raw.X"] = np.float32(X[:, :2]), np.float32(X)
        file["var"], file["raw.var"] = genes[:2], genes
        file["obs"] = np.array(
            list(zip(CELLS, [0, 1, 1, 0], strict=True)), [("index", "S2"), ("kind", "i1")]
        )
        file["uns/kind_categories"] = np.array(["u", "v"], "S1")
    loaded = load_dataset(path, ReadOptions(target=("kind",)))
    check(loaded, X[:, :2], GENES[:2])
    assert loaded.dataset.target.classes == ("u", "v")
    check(load_dataset(path, ReadOptions(target=("kind",), layer="raw")))


@pytest.mark.parametrize(
    ("prefix", "genes", "end", "matrix"),
    [("", "features", ".gz", X.T), ("GSM1_", "genes", "", X.T), ("", "genes", "", X)],
)
def test_matrix_market_with_its_names(tmp_path, labels, prefix, genes, end, matrix):
    (folder := tmp_path / "filtered").mkdir()
    opened = gzip.open if end else open
    with opened(path := folder / f"{prefix}matrix.mtx{end}", "wb") as file:
        mmwrite(file, sparse.coo_array(matrix))
    with opened(folder / f"{prefix}{genes}.tsv{end}", "wt") as file:
        file.writelines(f"ENSG{n}\t{gene}\tGene Expression\n" for n, gene in enumerate(GENES))
    with opened(barcodes := folder / f"{prefix}barcodes.tsv{end}", "wt") as file:
        file.write("\n".join(CELLS))
    for given in (folder, path):
        check(load_dataset(given, ReadOptions(labels=labels)))
    with opened(barcodes, "wt") as file:
        file.write("S1\nS2\n")
    with pytest.raises(InputError, match="3 and 2 names"):
        load_dataset(folder, ReadOptions(labels=labels))


@pytest.mark.parametrize(("group", "key"), [("matrix", "features/name"), ("GRCh38", "gene_names")])
def test_10x_hdf5(tmp_path, labels, group, key):
    matrix = sparse.csc_array(X.T)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
        names = {"barcodes": np.array(CELLS, "S"), key: np.array(GENES, "S")}
        file.create_group(group).update(parts | names)
    check(load_dataset(path, ReadOptions(labels=labels)))


GENE_TABLES = {
    "featureCounts": (
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n',
        ["Geneid", "Chr", "Start", "End", "Strand", "Length"],
        ["1;1", "11869;12613", "12227;12721", "+;+", "1735"],
    ),
    "salmon": ("", ["Name", "Length", "EffectiveLength"], ["1657", "1408.5"]),
    "GCT": ("#1.2\n3\t4\n", ["Name", "Description"], ["a tumour protein"]),
}


@pytest.mark.parametrize("tool", GENE_TABLES)
def test_annotations_before_the_samples_are_set_aside(tmp_path, labels, tool):
    above, header, annotation = GENE_TABLES[tool]
    rows = [[*header, "S0", *CELLS]]  # S0 has no label
    rows += [[gene, *annotation, 9, *counts] for gene, counts in zip(GENES, X.T, strict=True)]
    text = above + "".join("\t".join(map(str, row)) + "\n" for row in rows)
    (path := tmp_path / "counts.txt").write_text(text)
    loaded = load_dataset(path, ReadOptions(labels=labels, transpose=True))
    check(loaded)
    assert f"annotations, and not samples: '{header[1]}'" in " ".join(loaded.notes)
    assert "'S0'" in loaded.warnings[0]
    assert_array_equal(rows_to_predict(path, loaded), [[9, 9, 9], *X])
    with pytest.raises(InputError, match="--transpose"):
        load_dataset(path, ReadOptions(labels=labels))


def test_a_row_of_labels_below_the_header_is_not_taken_for_units(tmp_path):
    rows = "".join(f"{g},{','.join(map(str, n))}\n" for g, n in zip(GENES, X.T, strict=True))
    (path := tmp_path / "a.csv").write_text(f"gene,S1,S2,S3,S4\nkind,u,v,v,u\n{rows}")
    check(load_dataset(path, ReadOptions(target=("kind",), transpose=True)))


SERIES = """\
!Series_title	"A study: of things"

!Sample_title	"a"	"b"	"c"	"d"
!Sample_geo_accession	"S1"	"S2"	"S3"	"S4"
!Sample_characteristics_ch1	"age: 50"	"disease state: v"	"age: 61"	"age: 7"
!Sample_characteristics_ch1	"disease state: u"	""	"disease state: v"	"disease state: u"
!series_matrix_table_begin
"ID_REF"	"S1"	"S2"	"S3"	"S4"
{}!series_matrix_table_end
"""


def test_a_geo_series_matrix_brings_its_own_labels(tmp_path):
    table = '"TP53"\t0\t4\t0\t3\n"NA"\t2\tnull\t0\t5\n"007"\t0\t1\t7\t0\n'
    (path := tmp_path / "GSE1.txt.gz").write_bytes(gzip.compress(SERIES.format(table).encode()))
    options = {"target": ("disease state",)}
    values = X * 1.0
    values[1, 1] = np.nan
    check(load_dataset(path, ReadOptions(**options)), values, ("TP53", "NA", "007"))

    (bare := tmp_path / "GSE2.txt").write_text(SERIES.format(""))
    with pytest.raises(InputError, match="pass it as --labels"):
        load_dataset(bare, ReadOptions(**options))
    pd.DataFrame(X.T, GENES, CELLS).to_csv(counts := tmp_path / "counts.csv")
    check(load_dataset(counts, ReadOptions(labels=bare, transpose=True, **options)))
    bare.write_text(SERIES.format(table)[:-30])
    with pytest.raises(InputError, match="cut short"):
        load_dataset(bare, ReadOptions(**options))


ARFF = """\
% Made up
@RELATION things
@ATTRIBUTE 'heart rate' NUMERIC
@attribute grade {1,2,3}
@attribute seen date "yyyy-MM-dd"
@attribute class {'very sick', well}
@DATA
61.5,3,2024-01-31,'very sick'
?,1,2024-02-01,well
70,?,2024-02-02,well
80,1,2024-02-03,?
"""


def test_arff(tmp_path):
    (path := tmp_path / "a.arff").write_text(ARFF)
    dataset = load_dataset(path, ReadOptions()).dataset
    assert (dataset.names, dataset.categories) == (("heart rate", "grade"), {"grade": ("1", "3")})
    assert_array_equal(dataset.X, [[61.5, 1], [np.nan, 0], [70, np.nan]])
    assert (dataset.target.classes, dataset.target.values.tolist()) == (
        ("very sick", "well"),
        [0, 1, 1],
    )


UNEVEN_ARFF = """\
% Made up

@relation	some things
  @attribute	'Größe (cm)'	  INTEGER
@Attribute "it's"   { '1' , 0 }  % a comment
@attribute seen DATE
@attribute day date 'yyyyMMdd'
@attribute note string
@attribute class{well,'very sick'}
@data
1.5 , 0 , 2024-01-31T10:00:00, 20240131, a , well
2,1,?,20240201,'b, c','very sick'
{0 3, 2 2024-02-01T10:00:00, 3 20240203, 4 a}
{1 0, 2 ?, 3 ?, 4 a, 5 'very sick'}
"""


def test_arff_as_people_write_it(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(UNEVEN_ARFF.encode("cp1252"))
    loaded = load_dataset(path, ReadOptions())
    assert loaded.dataset.names == ("Größe (cm)", "it's", "note")
    assert loaded.dataset.X.tolist() == [[1.5, 0, 0], [2, 1, 1], [3, 1, 0], [0, 0, 0]]
    assert loaded.dataset.target.values.tolist() == [1, 0, 1, 0]
    assert np.diff(loaded.dataset.annotations["day"].values[:3]).tolist() == [86_400, 172_800]
    for good, bad in (("2,1,?", "x,1,?"), ("2,1,?", "2,7,?"), ("2,1,?", "2,?")):
        path.write_text(UNEVEN_ARFF.replace(good, bad), encoding="utf-8")
        with pytest.raises(InputError, match="line 12 has values"):
            load_dataset(path, ReadOptions())


def test_geo_characteristics_as_geoquery_reads_them(tmp_path):
    lines = {
        "status": ["Public on Jan 1", "Public on Jan 2"] * 2,
        "description": ["two\rlines"] * 4,
        "characteristics_ch1": [f"status: tumeur {letter}" for letter in "èééè"],
        "characteristics_ch2": ["status: reference", "status: pool"] * 2,
    }
    text = "".join(
        f"!Sample_{k}\t" + "\t".join(f'"{c}"' for c in v) + "\n" for k, v in lines.items()
    )
    text = SERIES.replace("!Sample_title", text + "!Sample_title").format('"a"\t1\tNull\t3\t4\n')
    (path := tmp_path / "GSE1.txt").write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    dataset = load_dataset(path, ReadOptions(target=("status",))).dataset
    assert dataset.target.classes == ("tumeur è", "tumeur é")
    assert dataset.target.values.tolist() == [0, 1, 1, 0]
    assert_array_equal(dataset.X[:, 0], [1, np.nan, 3, 4])
    assert {"status:ch2", "Sample_status"} <= dataset.annotations.keys()


@pytest.mark.parametrize("name", ["a.h5", "matrix.mtx"])
def test_10x_gives_one_type_of_feature(tmp_path, labels, name):
    types, matrix = (
        ["Gene Expression", "Antibody Capture", "Gene Expression"],
        sparse.csc_array(X.T),
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        parts = {key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}
        texts = {"barcodes": CELLS, "features/name": GENES, "features/feature_type": types}
        file.create_group("matrix").update(parts | {k: np.array(v, "S") for k, v in texts.items()})
    mmwrite(tmp_path / "matrix.mtx", matrix)
    rows = (f"E\t{gene}\t{kind}\n" for gene, kind in zip(GENES, types, strict=True))
    (tmp_path / "features.tsv").write_text("".join(rows))
    (tmp_path / "barcodes.tsv").write_text("\n".join(CELLS))
    for layer, kept in ((None, [0, 2]), ("antibody capture", [1]), ("all", [0, 1, 2])):
        loaded = load_dataset(tmp_path / name, ReadOptions(labels=labels, layer=layer))
        check(loaded, X[:, kept], tuple(GENES[at] for at in kept))
        assert_array_equal(rows_to_predict(tmp_path / name, loaded), X[:, kept])
    del loaded.reader["feature_type"]  # as in a model that was trained on a frame
    assert_array_equal(rows_to_predict(tmp_path / name, loaded), X)
    with pytest.raises(InputError, match="--layer takes 'Gene Expression', 'Antibody"):
        load_dataset(tmp_path / name, ReadOptions(labels=labels, layer="Peaks"))


def test_only_text_may_be_compressed(tmp_path):
    np.save(tmp_path / "a.npy", X)
    (tmp_path / "a.npy.gz").write_bytes(gzip.compress((tmp_path / "a.npy").read_bytes()))
    with pytest.raises(InputError, match="Unpack it first"):
        load_dataset(tmp_path / "a.npy.gz", ReadOptions())
