from ptree._util.arrays import Array

WIDTH_MULTIPLE: int

def products(a: Array, a_rows: Array, b: Array, b_rows: Array) -> Array: ...
