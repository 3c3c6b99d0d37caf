"""Provide cross-validation: folds, fits, workers, and the choice of k."""
