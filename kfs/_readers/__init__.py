"""Files and data frames, read into a `Dataset`."""
