"""Go from files and frames to values. A table passes through once, down this list:

    formats    bytes to a `Table`, with one module a format
    tables     where the cells are: header, body, transposed and long layouts
    columns    what a column's cells mean (`cells` for one cell)
    roles      which column is the target, the id, the group; joining a labels file
    features   the other columns as a matrix

Enter by `load` (training), `cohort` (labelled rows for a model) or `new_rows` (rows to predict).
`in_memory` makes a frame or an array a `Table`, which then takes the same way as a file.
"""
