"""Score recorded outputs with a scikit-learn scorer, which expects a model."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import Tags

from kfs._core.settings import Metric
from kfs._core.targets import Weights
from kfs._core.targets.base import ScorerView


def by_scorer(metric: Metric, rows: np.ndarray, view: ScorerView, weights: Weights) -> float:
    extra = {} if weights is None else {"sample_weight": weights}
    with config_context(skip_parameter_validation=True):  # it would be most of an interval's time
        return float(get_scorer(metric)(_Replay(view), rows[:, None], view.truth, **extra))


@dataclass
class _Replay(BaseEstimator):
    """It gives a model's recorded outputs to a scikit-learn scorer."""

    view: ScorerView

    @property
    def classes_(self) -> np.ndarray | None:
        return self.view.classes

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.view.prediction

    def predict_proba(self, rows: np.ndarray) -> np.ndarray | None:
        return self.view.probabilities

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.view.classes is None else "classifier"
        return tags
