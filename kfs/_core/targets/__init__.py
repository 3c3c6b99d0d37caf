"""Each kind of target is an object.

A new kind is a subclass of `Target` in a file of its own, listed here.
"""

from kfs._core.targets.base import Label, Target, Weights
from kfs._core.targets.classification import Classification
from kfs._core.targets.families import Count, Positive, Robust
from kfs._core.targets.multilabel import Multilabel
from kfs._core.targets.ordered import Ordered
from kfs._core.targets.reconstruction import Reconstruction
from kfs._core.targets.regression import Regression
from kfs._core.targets.survival import Survival

# By the name that flags and stored files use.
KINDS: dict[str, type[Target]] = {
    kind.task: kind for kind in (Classification, Regression, Multilabel, Survival, Reconstruction)
}

__all__ = [
    "KINDS",
    "Classification",
    "Count",
    "Label",
    "Multilabel",
    "Ordered",
    "Positive",
    "Reconstruction",
    "Regression",
    "Robust",
    "Survival",
    "Target",
    "Weights",
]
