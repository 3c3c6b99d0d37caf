"""This selector is orthogonal least squares with optimal scaling (Zhang, Nie and Li, 2017)."""

from kfs._selection.olsr.ranking import OrthogonalFit, column_importance, rank_columns

__all__ = ["OrthogonalFit", "column_importance", "rank_columns"]
