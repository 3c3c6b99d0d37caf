"""Go from the bytes of a file to a `Table`. A new format is a module here, listed in `opening`."""
