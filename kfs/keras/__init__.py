"""Regularizers, optimizers, pruning and export for Keras 3 models."""

from kfs.keras._regularizers import L21, Frobenius, L21m2

__all__ = ["L21", "Frobenius", "L21m2"]
