"""Cross-validation: folds, fits, workers, tuning and statistics."""
