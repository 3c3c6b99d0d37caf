"""Provide the columns to select from, or those that a model reads, as a matrix."""
