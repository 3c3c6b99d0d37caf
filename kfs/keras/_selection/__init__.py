"""`select` and `selection_path` train a copy of a user's model on ever fewer features."""
