"""Selection over resamples."""

import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.utils.estimator_checks import check_estimator
from support import bare_session, noise, planted, save_table, selected, trained

from kfs import KFSRegressor, StabilitySelector
from kfs._validation.folds import half_sample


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


def test_a_half_takes_whole_subjects_from_every_class():
    subjects = np.repeat(np.arange(12), 5)
    rows = half_sample(subjects % 3, subjects, np.random.default_rng(0))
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
