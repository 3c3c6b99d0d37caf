"""Files as instruments and study software write them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import noise, planted_classes, save_table, trained

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._intake.load import load_dataset
from kfs._intake.new_rows import read_new_rows
from kfs._intake.options import ReadOptions

pytestmark = pytest.mark.usefixtures("workdir")
ROW = np.arange(40)


def load(frame, name="table.csv", **options):
    if frame is not None:
        frame.to_csv(name, index=False)
    return load_dataset(Path(name), ReadOptions(**{"target": ("y",)} | options))


@pytest.mark.parametrize("n_twice", [1, 4, 20])
def test_a_long_file_with_repeated_assays_is_refused(n_twice):
    wide = noise(40, 20).assign(SampleID=[f"S{row}" for row in ROW], y=ROW % 2)
    long = wide.melt(["SampleID", "y"], var_name="Assay", value_name="NPX").assign(Panel="one")
    again = long[: 40 * n_twice].assign(Panel="two", NPX=lambda table: table.NPX + 1)
    with pytest.raises(InputError, match="'S0' has two values for 'c0'"):
        load(pd.concat([long, again]))


def test_plinks_ids_are_no_features():
    ids = {"FID": 100 + ROW // 2, "IID": 1 + ROW % 2, "PAT": ROW % 3 * 7, "MAT": ROW % 5, "SEX": 1}
    loaded = load(pd.DataFrame(ids | {"y": ROW % 2, "rs1_A": ROW % 3}))
    assert loaded.dataset.names == ("SEX", "rs1_A")


@pytest.mark.parametrize("added", ["__no_feature", "N_multimapping", "REV__P123", "CON__P02768"])
def test_a_tools_bookkeeping_is_set_aside(added):
    genes = noise(4, 40).set_axis(["A", "REV1", "CON1", added]).rename_axis("gene").reset_index()
    pd.DataFrame({"id": genes.columns[1:], "y": ROW % 2}).to_csv("labels.csv", index=False)
    loaded = load(genes, labels=Path("labels.csv"), transpose=True)
    assert loaded.dataset.names == ("A", "REV1", "CON1")
    assert loaded.set_aside[added].startswith("bookkeeping of")


def test_columns_that_are_blank_wherever_there_is_a_target_are_named():
    table = noise(40, 2).assign(y=np.where(ROW % 2, np.nan, ROW % 4), empty=np.nan)
    (warning,) = load(table.assign(lab=np.where(ROW % 2, ROW / 7, np.nan))).warnings
    assert "'lab'" in warning and "empty" not in warning


def test_adat_is_refused_by_name():
    Path("plate.txt").write_text("!Checksum\t1f\n^HEADER\n!Version\t1.2\n^COL_DATA\n")
    with pytest.raises(InputError, match="ADAT"):
        load(None, "plate.txt")


def test_the_model_decides_whether_a_labelled_column_is_text():
    pyreadstat = pytest.importorskip("pyreadstat")
    labels = {"sex": {1: "male", 2: "female"}, "pain": {0: "none", 10: "worst"}}
    new = pd.DataFrame({"sex": [1, 2, 9], "pain": [10, 0, 10]})
    pyreadstat.write_sav(new, "new.sav", variable_value_labels=labels)
    card = ModelCard(
        ["sex", "pain"], [0, 1], 2, "regression", categories={"sex": ["female", "male"]}
    )
    (block,) = read_new_rows(Path("new.sav"), ReadOptions(), card, [], warnings := [])
    np.testing.assert_array_equal(block.X, [[1, 10], [0, 0], [np.nan, 10]])
    assert "'9'" in warnings[0]


def test_spss_durations_run_past_a_day_and_stata_takes_pythons_encodings():
    pyreadstat = pytest.importorskip("pyreadstat")
    table = noise(40, 1).assign(died=ROW % 2, stay=43_200.0 * (1 + ROW))
    pyreadstat.write_sav(table, "a.sav", variable_format={"stay": "TIME11.2"})
    loaded = load(None, "a.sav", target=(), event="died", duration="stay")
    np.testing.assert_allclose(loaded.dataset.target.values[:, 1], (1 + ROW) / 2)
    table.assign(y=np.array(["né", "où"])[ROW % 2]).to_stata("a.dta", write_index=False)
    assert load(None, "a.dta", encoding="latin-1").dataset.target.classes == ("né", "où")


@pytest.mark.parametrize(
    ("pattern", "spelled"), [("M/d/yyyy", "1/{}/1970"), ("yyyy-MM-dd'T'H:mm", "1970-01-{:02}T0:00")]
)
def test_arff_dates(pattern, spelled):
    header = f'@relation r\n@attribute seen date "{pattern}"\n@attribute m real\n@attribute y real'
    rows = [f"{spelled.format(day)},{day % 3 / 2},{day / 7}" for day in range(1, 13)]
    Path("a.arff").write_text("\n".join([header, "@data", *rows]))
    seen = load(None, "a.arff").dataset.annotations["seen"].values
    assert seen.tolist() == (86_400 * np.arange(12)).tolist()


@pytest.mark.parametrize(("n_rare", "n_rows", "n_folds"), [(1, 59, 5), (2, 58, 5), (4, 60, 4)])
def test_a_small_class_gets_fewer_folds_or_is_left_out(n_rare, n_rows, n_folds):
    X, y = planted_classes(60, 8)
    save_table(X, y.where(X.index >= n_rare, "odd"))
    result = trained("table.csv --target label -k 1 --model linear")
    assert (result["n_samples"], len(result["fold_sizes"])) == (n_rows, n_folds)
    assert ("'odd'" in " ".join(result["notes"])) == (n_rows < 60)
