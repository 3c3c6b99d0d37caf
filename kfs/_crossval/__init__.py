"""Cross-validation lives here: folds, fits, workers, and the choice of k."""
