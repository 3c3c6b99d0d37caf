"""Readers for users' files, and the run folder."""
