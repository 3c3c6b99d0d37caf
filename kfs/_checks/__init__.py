"""Describe what a table says before any training: who is independent, and what would flatter a
score.
"""
