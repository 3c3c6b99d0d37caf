"""Folds, tasks, the choice of k, and statistics."""
