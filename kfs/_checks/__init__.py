"""The checks find, before any training, which rows are independent and what would flatter a score.
"""
