"""Describe what a target's values suggest: its task, its family, and the values that can't
belong.
"""
