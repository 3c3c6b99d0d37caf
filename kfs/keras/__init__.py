"""Regularizers, optimizers, pruning and export for Keras 3 models."""
