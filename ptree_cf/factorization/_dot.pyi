from ptree._util.arrays import Array

STEP: int

def products(a: Array, a_rows: Array, b: Array, b_rows: Array) -> Array: ...
