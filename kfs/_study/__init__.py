"""This is the one place that joins checks, fits, evidence and files."""
