"""Provide `select` and `selection_path`: training a copy of a user's model on ever fewer
features.
"""
