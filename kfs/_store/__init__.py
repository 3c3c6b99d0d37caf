"""Describe what kfs writes to disk: the run folder and its checkpoints."""
