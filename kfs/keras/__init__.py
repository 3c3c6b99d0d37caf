"""Here are regularizers, optimizers, pruning and export for Keras 3 models.

Importing this package lets Keras load a saved model that uses them.
"""

# The first checks Keras's backend, and the others register the layers in a run's model.keras.
from kfs.keras import _backend, _counts, _encode  # noqa: F401
from kfs.keras._callback import LiveInputs
from kfs.keras._exporting.export import export
from kfs.keras._optimizers import ProximalAdam, ProximalSGD
from kfs.keras._regularizers import L21, Frobenius, L21m2
from kfs.keras._selection.path import SelectionPath
from kfs.keras._selection.select import select, selection_path
from kfs.keras._surgery.prune import prune

__all__ = [
    "L21",
    "Frobenius",
    "L21m2",
    "LiveInputs",
    "ProximalAdam",
    "ProximalSGD",
    "SelectionPath",
    "export",
    "prune",
    "select",
    "selection_path",
]
