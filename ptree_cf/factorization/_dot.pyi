from ptree._util.arrays import Array

WIDTH_MULTIPLE: int

def row_dot_products(a: Array, a_rows: Array, b: Array, b_rows: Array) -> Array: ...
