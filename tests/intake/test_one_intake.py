"""An awkward table gives the same result, or the same refusal, as a CSV file and as a frame."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFECV, SelectKBest
from sklearn.linear_model import Ridge
from support import noise, planted, record, run, trained

import kfs
from kfs import KFSClassifier, KFSRegressor, KFSSurvival, Predictor
from kfs._core.errors import InputError
from kfs._intake.in_memory import load_in_memory, paired, table_of
from kfs._intake.load import load_dataset
from kfs._intake.options import ReadOptions

ROW = np.arange(60)
PLAIN = noise(60, 3).assign(y=np.sin(ROW) + 20)
AWKWARD = {
    "a code for a missing target": {"y": np.where(ROW % 15, PLAIN.y, -99)},
    "99 as a class": {"y": np.array([0, 1, 99, 1])[ROW % 4]},
    "gaps in the target": {"y": np.where(ROW % 7, np.array(["a", "b"])[ROW % 2], None)},
    "labels spelled two ways": {"y": np.array(["ill", " ill", "well", "well", "Well"] * 12)},
    "a class of two rows": {"y": np.where(ROW < 2, "c", np.array(["a", "b"])[ROW % 2])},
    "one class": {"y": "a"},
    "ids and dates": {"sample_id": ROW * 3, "seen": pd.date_range("2024", periods=60).astype(str)},
    "a row counter": {"n": ROW + 1},
    "levels with signs": {"dose": np.array(["<=20", "20-50", ">50"])[ROW % 3]},
    "units": {"dose": [f"{row / 4} mg" for row in ROW]},
    "a stray word": {"c0": PLAIN.c0.astype(object).where(ROW != 5, "<0.01")},
    "infinity": {"c0": PLAIN.c0.where(ROW != 5, np.inf)},
    "bookkeeping": {"__no_feature": ROW % 9, "REV__P1": ROW % 7},
}


@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_a_file_and_a_frame_agree(change, workdir):
    frame, options = PLAIN.assign(**change), ReadOptions(("y",), fewest_in_class=3)
    frame.to_csv("table.csv", index=False)

    def outcome(load):
        try:
            loaded = load()
        except InputError as error:
            return str(error).rpartition(", column ")[2][:18]
        data = loaded.dataset
        used = [at for at, name in enumerate(data.names) if name not in loaded.set_aside]
        values = np.c_[data.X[:, used], data.target.values].round(9).tolist()
        return loaded.set_aside, data.categories, data.target.task, data.target.classes, values

    roles = paired(table_of(frame.drop(columns="y")), frame.y)
    of_file = outcome(lambda: load_dataset(Path("table.csv"), options))
    assert outcome(lambda: load_in_memory(roles, options)) == of_file


def test_a_cohort_scores_the_same_either_way(workdir):
    X, y = planted(180, 8)
    X[:120].assign(y=y + 20).to_csv("train.csv", index=False)
    cohort = X[120:].assign(y=(y + 20).where(X.index % 15 > 0, -99))
    cohort.to_csv("cohort.csv", index=False)
    trained("train.csv --target y -k 3 --cv 2 --model linear")
    run("kfs-validate run cohort.csv -o out")
    found = kfs.validate("run", cohort.drop(columns="y"), cohort.y).to_dict()
    assert found["n_samples"] == record("out")["n_samples"] == 56
    assert found["scores"]["r2"]["value"] == pytest.approx(record("out")["scores"]["r2"]["value"])
    assert found["scores"]["r2"]["value"] > 0.99


def test_an_estimator_and_its_file_both_refuse_a_blank_column(workdir):
    X, y = planted(60, 8)
    model = KFSRegressor(2, model="linear").fit(X, y)
    model.export("m.onnx")
    for predictor in (model, Predictor("m.onnx")):
        with pytest.raises(InputError, match="blank in 'c1'"):
            predictor.predict(X.assign(c1=np.nan))


def test_what_cannot_be_paired_or_kept_is_refused():
    X, y = planted(60, 8)
    with pytest.raises(InputError, match="same index in different orders"):
        KFSRegressor(1).fit(X, y[::-1])
    with pytest.raises(InputError, match="'seen' is asked for"):
        KFSRegressor(2, keep="seen").fit(X.assign(seen=pd.date_range("2024", periods=60)), y)
    long = X.assign(SampleID=ROW, y=y > 0).melt(["SampleID", "y"], None, "Assay", "NPX")
    with pytest.raises(InputError, match="pivot"):
        KFSClassifier(1).fit(long.drop(columns="y"), long.y)


def test_a_target_that_only_shares_a_columns_name_leaves_it_a_feature():
    X = noise(60, 4)
    model = KFSRegressor(1, model="linear").fit(X, X.c2 + np.sin(ROW))
    assert list(model.get_feature_names_out()) == ["c2"]


def test_a_frame_of_survival_is_survival_and_keeps_its_names(workdir):
    X, risk = planted(80, 8)
    y = pd.DataFrame(
        {"died": np.arange(80) % 4 > 0, "days": np.exp(-risk / 3 + noise(80, 1, 5).c0)}
    )
    assert (
        kfs.evaluate(SelectKBest(lambda X, y: X.var(0), k=2), X, y, cv=2).to_dict()["task"]
        == "survival"
    )
    KFSSurvival(2, model="linear").fit(X, y).export("m.onnx")
    X.join(y)[:60].to_csv("cohort.csv", index=False)
    run("kfs-validate m.onnx cohort.csv -o out")
    assert record("out")["scores"]["concordance"]["value"] > 0.6


def by_score(power):
    return SelectKBest(lambda X, y: np.abs(X.T @ y) ** power, k=2)


def with_costs(last):
    costs = dict.fromkeys(noise(1, 100), 1) | {"c99": last}
    return KFSRegressor(2, model="linear", feature_costs=costs)


@pytest.mark.parametrize("make", [by_score, with_costs, lambda n: RFECV(Ridge(), cv=n, step=50)])
def test_a_folder_answers_only_for_its_own_run(make, workdir):
    X, y = planted(40, 100)
    with warnings.catch_warnings(action="ignore"):
        first = kfs.evaluate(make(2), X, y, cv=2, folder="run")
        assert kfs.evaluate(make(2), X, y, cv=2, folder="run").selected == first.selected
        with pytest.raises(InputError, match="overwrite"):
            kfs.evaluate(make(3), X, y, cv=2, folder="run")
