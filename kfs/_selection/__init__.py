"""These are the ways to choose columns. The default is in `shrinking_path`."""
