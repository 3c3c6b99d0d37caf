"""These adapt kfs to scikit-learn."""
