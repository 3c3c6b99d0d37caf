"""Provide the models without a target, which rebuild all the columns from a few."""
