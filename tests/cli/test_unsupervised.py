"""kfs-train --unsupervised, from the file to the rebuilt table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from support import factors_of, planted_factors, record, run, trained

from kfs import UnsupervisedSelector

pytestmark = pytest.mark.usefixtures("workdir")


def test_the_main_job():
    X = planted_factors()
    X.assign(site=["north", "south"] * 150).to_csv("table.csv", index=False)
    summary = run("kfs-train table.csv --unsupervised -k 3 -o run").stdout
    result = record()
    assert "beats random columns" in summary
    assert factors_of(result["selected"]) == ["a", "b", "c"]
    assert set(list(result["explained_by_column"])[:3]) == {"noise0", "noise1", "noise2"}
    assert "site" in result["set_aside"]
    assert "rebuilt worst" in Path("run/report.html").read_text("utf-8")

    rows = pd.read_csv("run/predictions.csv")
    by_fold = rows.groupby("fold")[["squared_error", "squared_deviation"]].sum()
    shares = 1 - by_fold.squared_error / by_fold.squared_deviation
    np.testing.assert_allclose(result["score"]["folds"], shares, atol=1e-4)
    components = PCA(3).fit((X - X.mean()) / X.std()).explained_variance_ratio_.sum()
    assert result["baselines"]["pca"]["mean"] == pytest.approx(components, abs=0.02)

    run("kfs-export run -o panel.onnx")
    X[result["selected"]].to_csv("panel.csv", index=False)
    run("kfs-predict panel.onnx panel.csv -o rebuilt.csv")
    selector = UnsupervisedSelector(3, random_state=0).fit(X)
    expected = selector.inverse_transform(selector.transform(X))
    np.testing.assert_allclose(pd.read_csv("rebuilt.csv")[list(X)], expected, atol=1e-3)
    run("kfs-export run -k 5 -o five.onnx")
    run("kfs-export run -o panel.h")


def test_a_resume_gives_the_same_with_subjects_weights_stability_and_a_cohort():
    X = planted_factors(400).assign(subject=np.arange(400) // 4, weight=np.arange(400) % 3 + 1)
    X[:300].to_csv("table.csv", index=False)
    X[300:].to_csv("cohort.csv", index=False)
    flags = "table.csv --unsupervised -k 3 --group subject --weight weight --stability 4 "
    first = trained(flags := f"{flags} --test cohort.csv")
    assert first["test_scores"]["explained_variance"] == pytest.approx(
        first["score"]["mean"], abs=0.06
    )
    for path in (Path("run/result.json"), *sorted(Path("run/checkpoints").iterdir())[::2]):
        path.unlink()
    again = trained(flags)
    assert all(again[key] == first[key] for key in ("score", "selected", "stability"))


def test_noise_is_no_better_than_random_columns():
    pd.DataFrame(np.random.default_rng(0).normal(size=(100, 40))).add_prefix("c").to_csv(
        "table.csv", index=False
    )
    assert "no better than random" in trained("table.csv --unsupervised -k 3")["verdict"][0]


@pytest.mark.parametrize(
    "flags", ["--target a0", "--fdr 0.1", "--covariates a0", "--method orthogonal", "--metric r2"]
)
def test_flags_about_a_target_are_refused(flags):
    planted_factors().to_csv("table.csv", index=False)
    assert (
        flags.split()[0][2:] in run(f"kfs-train table.csv --unsupervised {flags}", status=2).stderr
    )
