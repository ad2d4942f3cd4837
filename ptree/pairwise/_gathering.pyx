"""Decodes one shard's part of some columns straight into its place among the other shards'."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ptree.tree._forest cimport Forest, Scan

ctypedef fused Code:
    uint8_t
    uint64_t


def copy_entries(
    Forest forest, const int32_t[::1] columns, int64_t[::1] starts, uint32_t first_row, recoding,
    uint32_t[::1] rows, Code[::1] codes,
):
    """Write the entries of `columns[i]` from `starts[i]` on, which this uses up.

    `first_row` is added to each row. `recoding` is a factor and a shift for the codes, or None to
    leave the codes out.
    """
    cdef Scan scan = Scan(forest, columns.shape[0])
    cdef bint has_codes = recoding is not None
    cdef int64_t i, count, factor, shift
    cdef const uint32_t* own_rows = scan.batch.rows
    cdef uint32_t* row_out
    cdef Code* code_out
    cdef const int32_t* narrow_codes = scan.batch.values
    cdef const int64_t* wide_codes = scan.wide
    factor, shift = recoding or (0, 0)
    with nogil:
        scan.start(&columns[0], columns.shape[0], 0, forest.keys, forest.keys)
        while scan.next():
            row_out, code_out = &rows[starts[scan.index]], &codes[starts[scan.index]]
            count = scan.batch.count
            starts[scan.index] += count
            for i in range(count):
                row_out[i] = first_row + own_rows[i]
            if has_codes and Code is uint8_t:
                scan.read_codes()
                for i in range(count):
                    code_out[i] = <uint8_t>factor * narrow_codes[i] + <uint8_t>shift
            elif has_codes:
                scan.read_wide_codes()
                for i in range(count):
                    code_out[i] = factor * wide_codes[i] + shift
