"""Write a run or a validation as one self-contained HTML page."""
