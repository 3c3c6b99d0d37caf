"""kfs writes a run folder and its checkpoints to disk."""
