from ptree._util.arrays import Array
from ptree.tree._forest import Forest, ValueTransform

def decode(forest: Forest, columns: Array, rows: Array, codes: Array) -> None: ...
def sum_codes_by_column(forest: Forest, out: Array) -> None: ...
def sum_by_column(forest: Forest, columns: Array, row_weights: Array, out: Array) -> None: ...
def sum_by_row(
    forest: Forest, columns: Array, keys: slice, weights: Array, with_codes: bool, out: Array
) -> None: ...
def balance_columns(
    forest: Forest,
    columns: Array,
    row_weights: Array,
    row_unit: float,
    targets: Array,
    divisors: Array,
    column_unit: float,
    column_weights: Array,
    row_totals: Array,
    buffer: Array,
) -> None: ...
def index_by_row(
    forest: Forest,
    columns: Array,
    keys: slice,
    values: ValueTransform,
    labels: Array,
    label_bits: int,
    ends: Array,
    entries: Array,
) -> None: ...
def gather_by_row(
    indptr: Array, entries: Array, label_bits: int, rows: slice, by_label: Array, out: Array
) -> None: ...
def scatter_by_row(
    indptr: Array, entries: Array, label_bits: int, rows: slice, by_row: Array, out: Array
) -> None: ...
