"""The linear selector: orthogonal least squares with optimal scaling (Zhang, Nie and Li, 2017)."""

from kfs._linear.ranking import Ranking, column_importance, rank_columns

__all__ = ["Ranking", "column_importance", "rank_columns"]
