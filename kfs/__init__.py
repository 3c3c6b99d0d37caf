"""Find the few columns worth measuring, and a small model that needs only those."""

import os
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

# onnxruntime reads this when it is imported. Our users hold patient data.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from kfs._deploy.predictor import Predictor
    from kfs._estimators.neural import KFSClassifier, KFSRegressor, KFSSurvival
    from kfs._estimators.orthogonal import OrthogonalSelector
    from kfs._estimators.stability import StabilitySelector
    from kfs._estimators.unsupervised import UnsupervisedSelector
    from kfs._study.evaluation import evaluate
    from kfs._study.study import Study
    from kfs._study.validation import Validation, validate

__version__ = version("kfs")
__all__ = [
    "KFSClassifier",
    "KFSRegressor",
    "KFSSurvival",
    "OrthogonalSelector",
    "Predictor",
    "StabilitySelector",
    "Study",
    "UnsupervisedSelector",
    "Validation",
    "evaluate",
    "validate",
]

# Loaded on first use, so that `--help` and `kfs-predict` don't wait for scikit-learn.
_HOMES = {
    "KFSClassifier": "kfs._estimators.neural",
    "KFSRegressor": "kfs._estimators.neural",
    "KFSSurvival": "kfs._estimators.neural",
    "OrthogonalSelector": "kfs._estimators.orthogonal",
    "Predictor": "kfs._deploy.predictor",
    "StabilitySelector": "kfs._estimators.stability",
    "Study": "kfs._study.study",
    "UnsupervisedSelector": "kfs._estimators.unsupervised",
    "Validation": "kfs._study.validation",
    "evaluate": "kfs._study.evaluation",
    "validate": "kfs._study.validation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kfs' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
