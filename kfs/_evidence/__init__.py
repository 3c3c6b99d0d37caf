"""Provide statistics on predictions and their truth. Nothing here trains a network."""
