"""Write the files that ship, and predict from them."""
