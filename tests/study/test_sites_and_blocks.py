"""Several sites, several files, repeats, the baselines and the figures."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit, logit
from sklearn.linear_model import LassoCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import RepeatedKFold
from support import noise, planted, planted_classes, record, run, save_table, trained

import kfs
from kfs import KFSClassifier, KFSRegressor, Predictor, Study
from kfs._core.errors import InputError
from kfs._core.evidence import Estimate
from kfs._evidence.sites import pool

pytestmark = pytest.mark.usefixtures("workdir")


def uneven_sites():
    """The sites differ in their share of cases, which c10 to c14 and `language` only echo."""
    rng, (X, signal) = np.random.default_rng(0), planted(450, 30)
    site = rng.permutation(np.arange(450) % 5)
    X.iloc[:, 10:15] += (site - 2)[:, None]
    X["language"] = np.where((site > 2) ^ (rng.random(450) < 0.05), "north", "south")
    return X, 0.7 * signal + 1.5 * (site - 2) + rng.logistic(size=450), np.array([*"VWXYZ"])[site]


def test_each_site_is_held_out_and_no_column_stands_for_it():
    X, number, site = uneven_sites()
    save_table(X, number > 0, site=site)
    printed = run("kfs-train table.csv --target label --site site -k 3 -o run").stdout
    result, held = record(), pd.read_csv("run/predictions.csv")
    assert set(result["selected"]) == {"c1", "c4", "c7"} and result["split"]["by"] == "sites"
    assert (held.groupby("fold").site.nunique() == 1).all() and held.fold.nunique() == 5
    for name, own in held.groupby("site"):
        stored = result["by"]["site"][name]["scores"]["roc_auc"]["value"]
        assert stored == pytest.approx(roc_auc_score(own.truth, own.probability_True))
    low, high = result["sites"]["at_new_site"]
    assert (
        low < result["sites"]["pooled"]["interval"][0] < result["sites"]["pooled"]["value"] < high
    )
    assert "At a new site" in printed and Path("run/figures/each_site.svg").is_file()
    assert "site" not in result["model"]["features"]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_numbers_at_many_sites_with_subjects_who_travel(is_sparse):
    X, number, site = uneven_sites()
    sites, groups = np.char.add(site, (np.arange(450) % 3).astype(str)), np.arange(450) % 400
    X = sparse.csr_array(X.drop(columns="language")) if is_sparse else X
    study = kfs.evaluate(KFSRegressor(3, model="linear"), X, number, sites=sites, groups=groups)
    assert sorted(name[1:] for name in study.selected) == ["1", "4", "7"]
    assert study.predictions.fold.nunique() == 10 and len(study.to_dict()["by"]["sites"]) == 15


def test_sites_that_cannot_be_held_out_are_refused():
    X, y = planted_classes(60, 8)
    for sites, words in ((y.str.upper().to_numpy(), "never varies"), (["a"] * 60, "only one site")):
        with pytest.raises(InputError, match=words):
            kfs.evaluate(KFSClassifier(2), X, y, sites=sites)


def test_sites_that_agree_pool_by_inverse_variance():
    errors = np.array([0.1, 0.2, 0.3, 0.4])
    estimates = [
        Estimate(0.8, tuple(expit(logit(0.8) + np.array([-1.96, 1.96]) * e))) for e in errors
    ]
    pooled, at_new_site = pool(estimates, is_share=True)
    error = np.sum(errors**-2) ** -0.5
    for ends, freedom in ((pooled.interval, 3), (at_new_site, 2)):
        assert ends == pytest.approx(expit(stats.t.interval(0.95, freedom, logit(0.8), error)))


def two_assays():
    X, y = planted(120, 12)
    X.index = y.index = pd.Index([f"S{row}" for row in range(120)], name="sample")
    proteins = X.iloc[:, :6].rename(columns={"c1": "CD4"})
    cells = X.iloc[:, 6:].rename(columns={"c8": "CD4"})[::-1]
    return proteins[:-2], cells[:-3], y.rename("y")


def test_files_are_joined_by_id_and_only_the_panels_are_needed():
    proteins, cells, y = two_assays()
    for table, name in ((proteins, "proteins.csv.gz"), (cells, "cells.csv"), (y, "outcome.csv")):
        table.to_csv(name)
    files = "proteins.csv.gz cells.csv --labels outcome.csv"
    result = trained(f"{files} -k 2 --cv 3 --model linear")
    assert {*result["selected"]} == {"proteins:CD4", "c4"} and result["n_samples"] == 120
    assert "cells.csv lacks 3 of the 120" in " ".join(result["notes"])
    blocks = result["blocks"]
    assert (blocks["cells"]["n_features"], blocks["cells"]["selected"]) == (6, [])
    assert blocks["cells"]["score"]["mean"] < 0.2 < 0.8 < blocks["proteins"]["score"]["mean"]
    assert set(pd.read_csv("run/features.csv").block) == {"proteins"}

    run("kfs-export run -o m.onnx")
    proteins.to_csv("later.csv")
    expected = Predictor("m.onnx").predict({"proteins": proteins})
    for given in ("later.csv", "later.csv cells.csv"):
        run(f"kfs-predict m.onnx {given} -o out.csv --overwrite")
        np.testing.assert_allclose(pd.read_csv("out.csv").prediction[:118], expected, atol=1e-5)
    assert "lacks" in run("kfs-predict m.onnx cells.csv", 2).stderr
    run("kfs-validate m.onnx later.csv --labels outcome.csv -o checked")
    assert record("checked")["scores"]["r2"]["value"] == pytest.approx(r2_score(y[:-2], expected))
    refusal = run(f"kfs-train {files} --test later.csv --test-labels outcome.csv", 2).stderr
    assert "whole block 'cells'" in refusal

    frames = {"proteins": proteins, "cells": cells}
    study = kfs.evaluate(KFSRegressor(2, model="linear"), frames, y, cv=3)
    assert {*study.selected} == {*result["selected"]} and study.to_dict()[
        "blocks"
    ].keys() == blocks.keys()
    np.testing.assert_allclose(study.estimator.predict({"proteins": proteins}), expected, atol=0.05)


def test_a_target_in_both_files_is_no_feature():
    proteins, cells, y = two_assays()
    proteins.join(y).to_csv("a.csv")
    cells.join(y).to_csv("b.csv")
    result = trained("a.csv b.csv --target y -k 3 --cv 2 --model linear")
    assert (result["n_features"], result["n_samples"]) == (12, 120)
    cells.join(y + 1).to_csv("b.csv")
    assert "Make them agree" in run("kfs-train a.csv b.csv --target y", 2).stderr


def test_repeats_average_and_leave_the_interval_as_wide():
    X, y = planted(80, 8)
    save_table(X, y + 3 * noise(80, 1, 5).c0)
    flags = "table.csv --target label --model linear"
    once, often = trained(f"{flags} -k 3", "once"), trained(f"{flags} --repeats 4 -k 3")
    assert (
        len(often["score"]["folds"]) == 20 and often["score"]["folds"][:5] == once["score"]["folds"]
    )
    for name in ("r2", "rmse"):
        widths = [np.ptp(each["scores"][name]["interval"]) for each in (often, once)]
        assert widths[0] == pytest.approx(widths[1], rel=0.25)
    assert pd.read_csv("run/features.csv").folds.max() == 5
    assert pd.read_csv("run/predictions.csv").groupby("repeat").fold.max().tolist() == [5] * 4
    assert trained(f"{flags} --repeats 2", "auto")["repeats"] == 2
    splitter = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    assert (
        kfs.evaluate(KFSRegressor(3, model="linear"), X, y, cv=splitter).to_dict()["repeats"] == 2
    )


def test_a_tuned_lasso_that_wins_is_named_with_its_size_and_scored_on_the_cohort():
    X = noise(500, 40)
    y = X.iloc[:, :12].sum(axis=1) + noise(500, 1, 1).c0
    save_table(X[:250], y[:250])
    save_table(X[250:], y[250:], "new.csv")
    result = trained("table.csv --target label -k 3 --cv 3 --model linear --test new.csv")
    size = result["baselines"]["tuned_lasso"]["n_columns"]
    assert size >= 12 and f"with {size} columns" in " ".join(result["verdict"])
    expected = LassoCV().fit(X[:250], y[:250]).score(X[250:], y[250:])
    assert result["test"]["baselines"]["tuned_lasso"]["mean"] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("kind", [KFSClassifier, KFSRegressor])
def test_a_long_table_is_compared_with_boosting(kind):
    X = noise(5100, 4).assign(shift=np.array(["day", "night", "late"])[np.arange(5100) % 3])
    y = X.c0 * X.c1 + (X["shift"] == "night")
    study = kfs.evaluate(kind(1, model="linear"), X, y > 0 if kind is KFSClassifier else y, cv=2)
    assert "forest" not in study.to_dict()["baselines"]
    assert study.to_dict()["baselines"]["boosting"]["mean"] > 0.9
    assert "Gradient boosting is better" in " ".join(study.verdict)


def test_figures_and_tables_to_take_away():
    X, number = planted(150, 8)
    X = X.assign(c1=1e3 * X.c1).rename(columns={"c4": "../c4"})
    y = pd.cut(number + noise(150, 1, 3).c0, [-99, -2, 2, 99], labels=["b", "c", "a"]).astype(str)
    model = KFSClassifier(2, model="linear", family="unordered")
    study = kfs.evaluate(model, X, y, cv=2, folder="run")
    paths = {path.stem: path for path in Path("run/figures").glob("*.svg")}
    assert paths.keys() == study.figures.keys() == Study.load("run").figures.keys()
    assert len(paths) == Path("run/report.html").read_text("utf-8").count("<svg")
    assert all(ElementTree.parse(path).getroot().tag.endswith("}svg") for path in paths.values())
    assert study.plot("effect_of_c4").axes and study.plot("roc_curve").axes[0].get_legend()
    first = study.features.iloc[0]
    assert (first.feature, first.direction_a, first.direction_b) == ("c1", "up", "down")
    term = study.coefficients.query("term == 'c1'").iloc[0]
    assert term.odds_ratio_per_sd == pytest.approx(np.exp(term.coefficient * X.c1.std()))

    paths["calibration"].write_text("mine")
    kfs.evaluate(model, X, y == "a", cv=2, folder="run", overwrite=True)
    assert paths["calibration"].read_text() == "mine" and "AUC" in paths["roc_curve"].read_text()
