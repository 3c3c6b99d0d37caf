"""Labelled rows, read from a model's card alone."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kfs._core.card import ModelCard
from kfs._core.counts import as_counts
from kfs._core.errors import InputError
from kfs._intake.cohort import load_labelled
from kfs._intake.load import load_cohort, load_dataset
from kfs._intake.options import ReadOptions

ROWS = np.arange(12)
TABLE = pd.DataFrame(
    {
        "id": [f"P{row // 2}_{row % 2}" for row in ROWS],
        "a": ROWS % 5,
        "b": ROWS**2,
        "same": 1,
        "days": 10.5 + ROWS,
        "status": ["Dead", "Alive", "Lost"] * 4,
    }
)
CLASSES = ReadOptions(target=("status",), drop=("days",))


@pytest.fixture
def write(tmp_path):
    def write(frame, name="new.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


def card_of(loaded, columns):
    return ModelCard.of(loaded.dataset, columns, json.loads(json.dumps(loaded.reader)))


def test_the_card_knows_the_event_and_the_subjects(write):
    flags = {"event": "status=Dead", "censored": "Alive", "group_pattern": "^[^_]+"}
    card = card_of(load_dataset(write(TABLE), ReadOptions(duration="days", **flags)), [1])
    new = TABLE.drop(columns="a").assign(site=list("uv") * 6)
    cohort = load_labelled(write(new), ReadOptions(), card, by=["site"])
    kept = new[new.status != "Lost"]
    assert_allclose(cohort.X, kept[["b"]])
    assert_allclose(cohort.target.values, np.c_[kept.status == "Dead", kept.days])
    assert cohort.groups.tolist() == (kept.index // 2).tolist()
    assert (cohort.ids.tolist(), cohort.by["site"].tolist()) == (list(kept.id), list(kept.site))


def test_a_target_under_another_name_or_in_another_file(write):
    card = card_of(load_dataset(write(TABLE), CLASSES), [0])
    path, labels = write(TABLE[["id", "a"]]), TABLE[["id", "status"]].set_axis(["id", "y"], axis=1)
    with pytest.raises(InputError, match=r"lacks the target 'status'.*--test-labels"):
        load_labelled(path, ReadOptions(), card, may_lack=True)
    options = ReadOptions(labels=write(labels[::-1], "y.csv"))
    for given in (options, replace(options, target=("y",))):
        assert load_labelled(path, given, card).target.values.tolist() == [1, 0, 2] * 4


def test_a_model_of_counts_gets_the_totals(write):
    loaded = load_dataset(write(TABLE), CLASSES)
    card = card_of(replace(loaded, dataset=as_counts(loaded.dataset, ())), [1])
    cohort = load_labelled(write(TABLE), ReadOptions(), card)
    assert_allclose(cohort.X, np.c_[TABLE.b, TABLE.a + TABLE.b + 1])


@pytest.mark.parametrize(
    ("new", "message"),
    [(TABLE.drop(columns="b"), "lacks 1 of"), (TABLE.assign(b=np.nan), "has no values in 1 of")],
)
def test_a_test_file_needs_every_column_that_may_be_chosen(write, new, message):
    loaded = load_dataset(write(TABLE), CLASSES)
    cohort = load_cohort(write(new.drop(columns="same")), CLASSES, loaded)
    with pytest.raises(InputError, match=f"{message}.*'b'. Add"):
        cohort.require_candidates(loaded.dataset)
    cohort.require_candidates(replace(loaded.dataset, excluded=(1,)))


def test_a_missing_code_that_training_found_applies_to_a_cohort(write):
    table = TABLE.assign(y=[-99, -99, *(30.5 * ROWS[2:])])
    card = card_of(load_dataset(write(table), ReadOptions(target=("y",))), [0])
    assert load_labelled(write(table[1:]), ReadOptions(), card).n_rows == 10
