"""Find the columns with a job other than being a feature, in the data or in a labels file."""
