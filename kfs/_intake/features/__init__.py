"""Make a matrix of the columns to select from, or of those that a model reads."""
