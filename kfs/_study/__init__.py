"""Provide the one place that joins checks, fits, evidence and files."""
