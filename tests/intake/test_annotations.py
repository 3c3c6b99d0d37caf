"""The columns beside the table, from which the checks find subjects, drift and batches."""

import numpy as np
import pandas as pd
import pytest
from support import read_frame

from kfs._core.targets import Classification, Multilabel, Regression, Survival
from kfs._intake.in_memory import kind_of
from kfs._intake.load import load_cohort, load_dataset
from kfs._intake.options import ReadOptions

ROWS = np.arange(24)


@pytest.fixture
def visits():
    return pd.DataFrame(
        {
            "sample_id": [f"S{row}" for row in ROWS],
            "patient_id": 100 + ROWS // 3,
            "run": ROWS[::-1],
            "seen": pd.date_range("1970-01-02", periods=24).strftime("%Y-%m-%d"),
            "birth_date": 25_569 + 2 * ROWS,
            "m": np.sin(ROWS),
            "y": ROWS % 2,
        }
    )


def test_a_file_and_its_frame_give_the_same_annotations(visits, tmp_path):
    visits.to_csv(path := tmp_path / "a.csv", index=False)
    of_file = load_dataset(path, ReadOptions(target=("y",))).dataset.annotations
    for found in (of_file, read_frame(pd.read_csv(path).drop(columns="y")).dataset.annotations):
        assert [a.kind for a in found.values()] == ["id", "id", "id", "date", "date"]
        assert found["patient_id"].values.tolist() == [str(100 + row // 3) for row in ROWS]
        assert found["seen"].values.tolist() == (86_400 * (ROWS + 1)).tolist()
        assert found["birth_date"].values.tolist() == (2 * 86_400 * ROWS).tolist()


def test_each_level_of_an_index_is_an_annotation(visits):
    frame = visits.set_index(["patient_id", "seen"])[["m"]]
    found = read_frame(frame).dataset.annotations
    assert {name: a.kind for name, a in found.items()} == {"patient_id": "id", "seen": "date"}
    assert not read_frame(visits[["m"]]).dataset.annotations
    assert read_frame(visits[["m"]][::-2]).dataset.annotations["id"].values[0] == "23"
    assert read_frame(visits[["m"]].iloc[[4, 0, 1]]).dataset.annotations["id"].values[0] == "4"


def test_a_labels_file_annotates_with_its_columns_that_have_no_role(visits, tmp_path):
    visits[["sample_id", "m"]].to_csv(path := tmp_path / "a.csv", index=False)
    labels = visits[["sample_id", "patient_id", "y"]].assign(site=list("ab") * 12, rin=ROWS / 7)
    labels.assign(age=ROWS % 5, note=ROWS % 4)[::-1].to_csv(tmp_path / "b.csv", index=False)
    options = ReadOptions(("y",), labels=tmp_path / "b.csv", covariates=("age",), drop=("note",))
    found = load_dataset(path, options).dataset.annotations
    kinds = {"sample_id": "id", "patient_id": "id", "site": "category", "rin": "number"}
    assert {name: a.kind for name, a in found.items()} == kinds
    np.testing.assert_allclose(found["rin"].values, ROWS / 7)


def test_a_cohort_numbers_its_subjects_as_training_did(visits, tmp_path):
    visits[:18].to_csv(tmp_path / "a.csv", index=False)
    visits[12:].to_csv(tmp_path / "b.csv", index=False)
    options = ReadOptions(("y",), group="patient_id")
    cohort = load_cohort(tmp_path / "b.csv", options, load_dataset(tmp_path / "a.csv", options))
    assert cohort.groups.tolist() == (ROWS[12:] // 3).tolist()
    assert cohort.annotations["sample_id"].values[0] == "S12"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (np.array(["a", "b", None], object), Classification),
        (np.array(["1.5", "2.5", "3.5"]), Regression),
        (np.array([0.5, 1.5, None, 2.5], object), Regression),
        (np.arange(36) % 12, Classification),
        (np.arange(36) % 12 * 3, Regression),
        (np.array([[0, 1], [1, np.nan]]), Multilabel),
        (np.array([[2, 1], [1, 2]]), Regression),
        (np.array([(True, 2), (False, 3)], [("event", bool), ("time", float)]), Survival),
    ],
)
def test_the_guess_at_the_task(values, kind):
    assert kind_of(values) is kind
