"""Provide named columns of cells, and finding them in the rows that people lay out."""
