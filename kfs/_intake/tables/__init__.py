"""A table is named columns of cells. These modules find it in the rows that people lay out."""
