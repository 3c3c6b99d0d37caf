"""Guess from a target's values its task, its family, and the values that can't belong."""
