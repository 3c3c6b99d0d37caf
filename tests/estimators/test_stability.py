"""Selection over resamples."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import bare_session, noise, planted, save_table, selected, trained

from kfs import KFSRegressor, OrthogonalSelector, StabilitySelector
from kfs._core.dataset import Dataset
from kfs._core.targets import Classification
from kfs._crossval.folds import half_sample


def test_noise_columns_stay_under_the_cut_off_and_the_rest_export(tmp_path):
    X, y = planted(300, 60)
    stable = StabilitySelector(KFSRegressor(6), n_resamples=12, random_state=0).fit(X, y)
    assert selected(stable) == {"c1", "c4", "c7"}
    assert stable.frequencies_.sum() == pytest.approx(6)
    stable.export(tmp_path / "stable.onnx")
    outputs, metadata = bare_session(tmp_path / "stable.onnx")
    assert metadata["kfs.features"] == ["c1", "c4", "c7"]
    assert np.corrcoef(outputs(X)["prediction"][:, 0], y)[0, 1] > 0.99


def test_any_selector_can_be_wrapped_and_stand_ins_are_named():
    X, y = planted()
    X["echo"] = X.c1 + 0.7 * noise(300, 1, seed=3).c0
    stable = StabilitySelector(SelectKBest(f_regression, k=1), random_state=0).fit(X, y)
    assert stable.stability_ == 1
    assert stable.stand_ins_ == {"c1": ["echo"]}
    with pytest.raises(ValueError, match="no model to export"):
        stable.export("never.onnx")


def test_random_selections_have_an_index_near_zero():
    rng = np.random.default_rng(0)
    at_random = SelectKBest(lambda X, y: rng.random(X.shape[1]), k=5)
    assert abs(StabilitySelector(at_random).fit(*planted(50, 40)).stability_) < 0.03


def test_kept_columns_do_not_count_in_the_index():
    X = noise(60, 41)
    inner = KFSRegressor(5, keep=["c0", "c1", "c2", "c3"])
    stable = StabilitySelector(inner, n_resamples=4, random_state=0).fit(X.iloc[:, :40], X.c40)
    p = stable.frequencies_[4:]  # Nogueira's index of the one free column among 36
    assert stable.stability_ == pytest.approx(1 - 4 / 3 * np.mean(p * (1 - p)) / (35 / 36**2))


def test_a_pipelines_selection_is_traced_back_to_the_columns():
    X, y = planted()
    X.loc[::9, "c4"], X["c0"] = np.nan, 1.0  # the threshold drops c0, which shifts the rest
    shuffle = make_column_transformer((StandardScaler(), [6, 3]), remainder="passthrough")
    steps = (
        SimpleImputer(),
        VarianceThreshold(),
        shuffle,
        SelectKBest(f_regression, k=3),
        LinearRegression(),
    )
    stable = StabilitySelector(make_pipeline(*steps), n_resamples=4, random_state=0)
    assert selected(stable.fit(X, y)) == {"c1", "c4", "c7"}
    stable.set_params(estimator=make_pipeline(PCA(), SelectKBest(f_regression, k=1)))
    with pytest.raises(ValueError, match="makes itself"):
        stable.fit(*planted())
    with pytest.raises(ValueError, match="must be a selector"):
        StabilitySelector(LinearRegression()).fit(X, y)


def test_a_whole_number_target_of_a_regression_is_not_taken_for_classes():
    sizes = []

    def count_regression(X, y):
        sizes.append(len(y))
        return f_regression(X, y)

    # Half of each of twenty "classes" of three rows, rounded up, would be 40 rows.
    inner = SelectKBest(count_regression, k=1)
    StabilitySelector(inner, n_resamples=2).fit(noise(60, 3), np.arange(60) // 3)
    assert sizes == [30, 30]


def test_weights_are_used_or_refused_also_under_routing():
    X = noise(300, 4)
    is_minority = np.arange(300) < 90
    y, weights = np.where(is_minority, X.c2, X.c0) + noise(300, 1, 1).c0 / 3, is_minority * 1.0

    def stable(model):
        inner = SelectFromModel(model, max_features=1)
        return StabilitySelector(inner, n_resamples=3, n_jobs=2, random_state=0)

    assert selected(stable(LinearRegression()).fit(X, y, sample_weight=weights)) == {"c2"}
    with pytest.raises(ValueError, match="sample_weight"):
        StabilitySelector(OrthogonalSelector(1)).fit(X, y, sample_weight=weights)
    with config_context(enable_metadata_routing=True):
        asking = LinearRegression().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(stable(asking).set_fit_request(groups=True), asking)
        pipeline.fit(X, y, sample_weight=weights, groups=np.arange(300) // 3)
        assert selected(pipeline[0]) == {"c2"}
        with pytest.raises(ValueError, match="not explicitly set"):
            make_pipeline(stable(LinearRegression()), asking).fit(X, y, sample_weight=weights)


def test_a_half_takes_whole_subjects_from_every_class():
    subjects = np.repeat(np.arange(12), 5)
    data = Dataset(np.zeros((60, 1)), ("a",), Classification(subjects % 3, ("y",)), groups=subjects)
    rows = half_sample(data, np.arange(60), np.random.default_rng(0))
    assert set(np.bincount(subjects[rows])) == {0, 5}
    assert list(np.bincount(subjects[rows] % 3)) == [10, 10, 10]


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(StabilitySelector(SelectKBest(k=1), n_resamples=3, threshold=0.1))


def test_stability_on_the_command_line(workdir):
    X, y = planted()
    X["echo"] = X.c1 + 0.7 * noise(300, 1, seed=3).c0
    found = trained(f"{save_table(X, y)} --target label -k 3 --cv 2 --stability 4")["stability"]
    assert set(found["stable"]) == {"c1", "c4", "c7"}
    assert list(found["stand_ins"]["c1"]) == ["echo"]
    assert "echo" in (workdir / "run/features.csv").read_text()
