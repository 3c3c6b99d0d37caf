"""The networks that choose the columns, and those that ship."""
